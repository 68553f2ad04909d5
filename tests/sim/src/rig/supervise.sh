# Runs a guest until standard input closes, which also happens if the test is killed, and then ends
# all of its processes. This shell is a subreaper, so daemons and orphans become its children.
set -m # Without job control the guest would ignore SIGINT.
{
    "$@"
    echo "the guest has exited"
} </dev/null &
set +m
read -r

empty_passes=0
while ((empty_passes < 2)); do
    ((empty_passes += 1))
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        after_name=(${line##*) })
        if [[ ${after_name[1]} == "$$" ]]; then
            kill -KILL "${line%% *}"
            empty_passes=0
        fi
    done
done 2>/dev/null
