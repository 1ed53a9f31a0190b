# shellcheck shell=sh
# pyxis REPOSITORY COMMIT PLUGIN: it loads only in the Slurm that it was built against.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
git init --quiet
git fetch --quiet --depth 1 "$1" "$2"
git checkout --quiet "$2"
make --silent
install -D -m 644 spank_pyxis.so "$3"
