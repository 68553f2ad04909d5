# A TPU VM in one zone, with TensorBoard open to the world:
#   aloft launch -c tpu -d examples/tpu.yaml
#   aloft status --endpoint 6006 tpu
name: tpu

resources:
  accelerators: tpu-v6e-8
  accelerator_args:
    runtime_version: v2-alpha-tpuv6e
  zone: us-central1-b
  ports: 6006

setup: python3 -m pip install 'jax[tpu]' tensorboard

run: |
  set -e
  python3 -c 'import jax; print(jax.devices())'
  python3 -m tensorboard.main --logdir logs --port 6006 --bind_all
