# Defines `link`, which shows a container one of the buckets that its machine holds.
link() {
  local place=${2%/}
  [[ $place != "~/"* ]] || place=$HOME${place#"~"}
  mkdir -p -- "$(dirname -- "$place")" && { [ ! -d "$place" ] || [ -L "$place" ] || rmdir -- "$place"; } &&
    ln -sfn -- "/.aloft/shared/$1" "$place" || exit
}
