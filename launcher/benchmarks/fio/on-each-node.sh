#!/bin/bash
# Runs fio in a new folder whose name starts with $1, so that it can write to nothing that was
# there. It lays out the files, waits for a line of input, and then measures.
set -eu
folder=$1-$SLURM_NODEID
shift
mkdir -m 700 "$folder"
folder=$(cd "$folder" && pwd)
trap 'rm -rf "$folder" 2> /dev/null || { sleep 1 && rm -rf "$folder"; }' EXIT
# fio may go on allocating a large file until Slurm kills this script too, so it is killed here.
trap 'kill -KILL $! 2> /dev/null || true; exit 143' TERM
cd "$folder"
# Bash would put off the trap until a command in the foreground had ended.
"$@" --create_only=1 --output=/dev/null &
wait $!
echo "nodeglass: files are laid out on ${SLURMD_NODENAME:-this node}"
read -r _
"$@" --output-format=json &
wait $!
