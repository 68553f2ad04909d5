# Defines `link`, which shows a container one of the buckets that its machine holds.
link() {
  local held=/.aloft/shared/$2 place=$3
  [[ $place != "~/"* ]] || place=$HOME${place#"~"}
  [[ $1 != file || $place != */ ]] || place+=$4
  place=${place%/}
  mkdir -p -- "$(dirname -- "$place")" || exit
  if [ ! -d "$place" ] || [ -L "$place" ] || rmdir -- "$place" 2>/dev/null; then
    ln -sfn -- "$held" "$place" || exit
  elif [ "$1" = copy ]; then
    cp -R -- "$held/." "$place" || exit
  else
    echo "aloft: the image has files at $place, so a bucket cannot go there"
    exit 1
  fi
}
