# shellcheck shell=sh
# peers USER UID GID MARK NAME...: what a host knows of the others. Changes nothing.
say uid id -u -- "$1"
say uid_owner id -un -- "$2"
# As the user, since NFS gives root no rights.
say shares setpriv --reuid "$2" --regid "$3" --clear-groups test -e "$4"
shift 4
for name in "$@"; do
    say "resolves:$name" timeout 10 getent ahostsv4 "$name"
done
