# The port is open to everyone, so the token is all that guards it:
#   export JUPYTER_TOKEN=$(openssl rand -hex 24)
#   aloft launch -c lab -d --secret JUPYTER_TOKEN examples/jupyter.yaml
#   echo "http://$(aloft status --endpoint 8888 lab)/lab?token=$JUPYTER_TOKEN"
name: jupyter

resources:
  accelerators: 24GB+
  ports: 8888

secrets:
  JUPYTER_TOKEN:

setup: uv tool install jupyterlab

run: jupyter-lab --ip 0.0.0.0 --port 8888 --no-browser --allow-root
