#!/bin/bash
# Runs fio in a new folder under $1, so that it can write to nothing that was there.
set -eu
report=$PWD/fio-$SLURM_NODEID.json
folder=$(mktemp -d "$(cd "$1" && pwd)/nodeglass-fio-XXXXXX")
trap 'rm -rf "$folder"' EXIT
shift
cd "$folder"
"$@" --output-format=json --output="$report"
