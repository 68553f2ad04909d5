#!/usr/bin/env bash
# Rewrites host/cli/first_functions.txt, the functions that a release keeps together so that it starts
# sooner. It needs Linux on x86-64 and qemu-x86_64, which names each function as it is first run.
#
#   scripts/first_functions.sh [PROGRAM]    PROGRAM is a release with its symbols, and is built by default
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
if [ $# = 0 ]; then
  (cd "$root" && cargo rustc --release --package aloft --bin aloft -- -C strip=none)
  set -- "${CARGO_TARGET_DIR:-$root/target}/release/aloft"
fi
program=$(realpath "$1")
qemu=$(command -v qemu-x86_64)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The first run makes the records and the caches, which is rare. With no login, no cloud is asked.
trace() {
  local alone=(env -i "HOME=$scratch" "ALOFT_HOME=$scratch/aloft")
  "${alone[@]}" "$program" "$@" >&2
  "${alone[@]}" "$qemu" -d in_asm -D trace "$program" "$@" >/dev/null 2>&1
  sed -n 's/^IN: \(.\)/\1/p' trace
}

printf 'resources: {accelerators: "A100:8"}\nrun: train\n---\nresources: {cpus: 8+}\nrun: score\n' >tasks.yaml
{
  trace status
  trace --help
  echo 'providers: {aws: {poll_ms: 3000}}' >aloft/config.yaml
  trace status
  trace plan tasks.yaml
} >names
# The hashes in a name change with every build.
sed -E 's/17h[0-9a-f]{16}E.*/17h*/; /^_R/s/Cs[0-9A-Za-z]+_/Cs*_/g' names |
  awk '!seen[$0]++' >"$root/host/cli/first_functions.txt"
