# Counts to 600 on a spot machine, and goes on from its checkpoint after each preemption:
# aloft jobs launch --send-key --env BUCKET=a-name-of-your-own examples/spot_checkpoints.yaml
name: count

resources:
  cpus: 2+
  use_spot: true

envs:
  BUCKET:

file_mounts:
  /checkpoints:
    name: $BUCKET

run: |
  saved=/checkpoints/$SKYPILOT_TASK_ID
  for step in $(seq "$(cat "$saved" 2>/dev/null || echo 1)" 600); do
    echo "$step" | tee "$saved"
    sleep 1
  done
