# shellcheck shell=sh
# write PATH OWNER MODE, with the content in base64 on stdin. Whole, or not at all.
mkdir -p "$(dirname "$1")"
draft=$(mktemp "$1.XXXXXX")
trap 'rm -f "$draft"' EXIT
base64 -d > "$draft"
chown "$2:" "$draft"
chmod "$3" "$draft"
mv -f "$draft" "$1"
