# Runs on this machine, with no account: aloft launch -y --down examples/hello.yaml
name: hello

resources:
  infra: local

envs:
  GREETING: Hello

setup: echo "Setting up."

run: echo "$GREETING from rank $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES."
