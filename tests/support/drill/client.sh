#!/bin/bash
# Stands before one of Slurm's clients. A file beside it sets a trap, which springs once.
here=$(dirname "$0") name=$(basename "$0")
trap=$name
[[ $name == sbatch && $* == *own.sbatch* ]] && trap=own # A person's script has traps of its own.
springs() { [[ -e $here/$trap.$1 ]] && mv "$here/$trap.$1" "$here/$2" 2> /dev/null; }
linger() { for _ in {1..100}; do [[ -e $here/sprung ]] && sleep 0.1; done; }

if springs before sprung; then
    linger
    kill -KILL $$
elif springs after taken; then
    answer=$("/usr/bin/$name" "$@")
    mv "$here/taken" "$here/sprung"
    linger
    echo "$answer"
elif springs killed sprung; then # at the end of a record
    "/usr/bin/$name" "$@" | sed -n '1,2p'
    kill -KILL $$
else
    exec "/usr/bin/$name" "$@"
fi
