# shellcheck shell=sh
# mark FOLDER: leaves an empty file there, or as near above as exists, and prints its path.
cd
folder=$1
until [ -d "$folder" ]; do folder=$(dirname -- "$folder"); done
mktemp "$(realpath -- "$folder")/.nodeglass-XXXXXXXXXXXX"
