# shellcheck shell=sh
# user NAME UID GROUP GID HOME: an account for jobs to run in, with no password.
if ! getent group "$4" > /dev/null; then
    if getent group "$3" > /dev/null; then group=$3-$4; else group=$3; fi
    groupadd --gid "$4" -- "$group"
fi
useradd --uid "$2" --gid "$4" --home-dir "$5" --create-home --shell /bin/bash -- "$1"
