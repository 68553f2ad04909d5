# A Ray job whose entrypoint holds part of the node. The amounts are logical, so no GPU is needed.
# From the repository's root: aloft launch --infra local --down examples/ray_resources/task.yaml
name: ray-resources
workdir: examples/ray_resources

ray:
  version: 2.61.0
  num_gpus: 4
  resources: {Custom_1: 1, Custom_2: 10}
  entrypoint_num_cpus: 1
  entrypoint_num_gpus: 0.5
  entrypoint_resources: {Custom_1: 1, Custom_2: 5.5}

run: python3 held.py
