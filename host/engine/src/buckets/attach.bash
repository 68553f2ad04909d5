# Defines `attach`, which copies or mounts one bucket. `tool` holds the script that looks after the mounts.
. "${0%/*}/prelude" rclone </dev/null
root=$HOME/.aloft/mounts
rclone=$(command -v rclone) || { echo "aloft: buckets need rclone on the node"; exit 1; }
(umask 077; mkdir -p "$root"; printf %s "$tool" >"$root/tool.new" && mv "$root/tool.new" "$root/tool") || exit

# On the user's own machine nothing is done as root.
as_root() { if [ "$EUID" = 0 ]; then "$@"; else [ -z "$ALOFT_NODE_FOLDER" ] && sudo -n "$@"; fi; }

make_folder() { mkdir -p -- "$1" 2>/dev/null || as_root install -d -o "$EUID" -g "$(id -g)" -- "$1"; }

attach() {
  local action=$1 folder=$root/$2 place=$3 url=$4 exports=$5 google_file=$6 remote=b:${7%/} start
  shift 7
  case $place in
  "~" | "~/"*) place=$HOME${place#"~"} ;;
  /*) ;;
  *) place=$PWD/$place ;;
  esac
  [ -z "$google_file" ] || exports+="export GOOGLE_APPLICATION_CREDENTIALS=${folder@Q}/google.json"$'\n'
  if [ "$action" = mount ]; then
    set -- mount "$remote" "$place" --daemon --cache-dir "$folder/cache" --log-file "$folder/log" "$@"
  else
    set -- copyto "$remote" "$place" "$@"
  fi
  start="${exports}exec ${rclone@Q} --config /dev/null ${*@Q}"
  if [ "$start" != "$(cat "$folder/start" 2>/dev/null)" ]; then
    bash "$root/tool" detach "$folder" || exit
    (umask 077; mkdir -p "$folder"; printf %s "$start" >"$folder/start"; printf %s "$google_file" >"$folder/google.json") || exit
  fi

  if [ "$action" = copy ]; then
    echo "aloft: copying $url to $place"
    # The source may be one file, for which the place must not be a folder.
    [ -w "${place%/*}/" ] || make_folder "${place%/*}/" && [ -w "${place%/*}/" ] || make_folder "$place"
    bash "$root/tool" run "$folder"
    local code=$?
    rm -rf "$folder"
    [ $code = 0 ] || exit $code
    return
  fi
  command -v fusermount3 >/dev/null || command -v fusermount >/dev/null ||
    { as_root apt-get update -qq && as_root apt-get install -qqy fuse3; } >/dev/null 2>&1
  if [[ " $* " == *" --allow-other "* ]] && [ "$EUID" != 0 ] && ! grep -qs ^user_allow_other /etc/fuse.conf; then
    echo user_allow_other | as_root tee -a /etc/fuse.conf >/dev/null
  fi
  [ -e "$folder/place" ] || { make_folder "$place" && realpath -z -- "$place" | tr -d '\0' >"$folder/place"; } || exit
  bash "$root/tool" restore || exit
}
