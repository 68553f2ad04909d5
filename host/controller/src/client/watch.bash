# The controller's one job. It ends well only when there is no work.
loop() { echo "until ~/aloft-controller/aloft controller $1; do sleep 1; done"; }

# A machine that reboots with nobody connected must go on too. The user's own crontab is never touched.
if [ -z "$ALOFT_NODE_FOLDER" ] && [ "$HOME" = "$(getent passwd "$EUID" | cut -d: -f6)" ] && command -v crontab >/dev/null; then
  { crontab -l 2>/dev/null | grep -v aloft-controller; echo "@reboot $(loop boot) >/dev/null 2>&1"; } | crontab -
fi
eval "$(loop run)"
