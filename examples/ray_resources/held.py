"""Prints what this job's entrypoint holds: all of the cluster's resources, less those that are free."""

import json
import time

import ray


def held() -> dict[str, float]:
    free = ray.available_resources()
    # A resource that is fully used is left out of the free ones.
    used = {name: total - free.get(name, 0) for name, total in ray.cluster_resources().items()}
    return {name: amount for name, amount in used.items() if amount > 0 and "memory" not in name}


ray.init()
# Nodes report their use every tenth of a second.
time.sleep(1)
print("held:", json.dumps(held(), sort_keys=True))
