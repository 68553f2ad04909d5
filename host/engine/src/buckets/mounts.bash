# Looks after a node's mounts. Each has a folder beside this file, with its `place` and the script that `start`s it.
shopt -s nullglob
root=${0%/*}

# A dead rclone leaves a mount that answers nothing.
is_served() { grep -qsaxzF -- "$1/cache" /proc/[0-9]*/cmdline; }

unmount() { fusermount3 -uz -- "$1" || fusermount -uz -- "$1"; } 2>/dev/null

# The task's own keys must not be taken for the bucket's, and the mount outlives the job.
run() {
  local name kept=()
  for name in HOME PATH ALOFT_NODE_FOLDER {HTTP,HTTPS,NO}_PROXY {http,https,no}_proxy SSL_CERT_{FILE,DIR}; do
    [ -z "${!name}" ] || kept+=("$name=${!name}")
  done
  (cd / && exec env -i "${kept[@]}" bash "$1/start" </dev/null 9>&-)
}

restore() {
  local file folder
  exec 9>"$root/lock" && flock 9
  for file in "$root"/*/place; do
    folder=${file%/*}
    is_served "$folder" && continue
    unmount "$(<"$file")"
    run "$folder" && continue
    echo "aloft: cannot mount a bucket at $(<"$file"): $(tail -n 1 "$folder/log" 2>/dev/null)"
    exit 1
  done
}

# Prints the files that rclone has yet to upload. One that a process still holds open cannot be waited for.
unsent() {
  local meta open
  [ -d "$1/cache/vfsMeta" ] || return 0
  grep -rlZ '"Dirty": *true' "$1/cache/vfsMeta" 2>/dev/null | while IFS= read -r -d '' meta; do
    find /proc/[0-9]*/fd -lname "*/${meta##*/}" -printf '%l\n' 2>/dev/null | grep -qvF -- "$1/cache/" || echo "${meta##*/}"
  done
}

flush_one() {
  local left before rounds=0 failures
  failures=$(grep -c 'failed to upload' "$1/log" 2>/dev/null)
  while left=$(unsent "$1") && [ -n "$left" ]; do
    ((++rounds % 50 != 10)) || echo "aloft: uploading $(wc -l <<<"$left") files from $(<"$1/place")"
    is_served "$1" || (restore) || return
    [ "$left" = "$before" ] || failures=$(grep -c 'failed to upload' "$1/log")
    if (($(grep -c 'failed to upload' "$1/log") > failures + 5 * $(wc -l <<<"$left"))); then
      echo "aloft: cannot upload from $(<"$1/place"): $(grep 'failed to upload' "$1/log" | tail -n 1)"
      return 1
    fi
    before=$left
    sleep 0.2
  done
}

flush() {
  local file code=0
  for file in "$root"/*/place; do flush_one "${file%/*}" || code=1; done
  return $code
}

detach() {
  [ ! -e "$1/place" ] || { flush_one "$1" || return; unmount "$(<"$1/place")"; }
  rm -rf "$1"
}

"$@"
