#!/bin/sh
# Stands in for sudo and for every program that would switch off the computer that runs the tests.
bin=$(dirname "$0")
case ${0##*/} in
sudo)
    while [ "${1#-}" != "$1" ]; do
        case $1 in -u | -g) shift ;; esac
        shift
    done
    program=$1
    [ $# = 0 ] && exit
    shift
    [ -x "$bin/${program##*/}" ] && program=$bin/${program##*/}
    exec env "$program" "$@"
    ;;
systemctl)
    case " $* " in
    *" poweroff "* | *" halt "*) : >"$bin/../powered-off" ;;
    *) echo "systemctl: this machine has no systemd" >&2 && exit 1 ;;
    esac
    ;;
reboot) echo "reboot: not simulated" >&2 && exit 1 ;;
*) : >"$bin/../powered-off" ;;
esac
