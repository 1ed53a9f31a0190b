# shellcheck shell=sh
# account CLUSTER ACCOUNT USER: gives the user an association, unless they have one.
lists() { [ -n "$(sacctmgr --noheader --parsable2 list "$@")" ]; }
# The controller enters its cluster itself.
within 60 lists cluster "$1" || { echo 'The controller has not reached slurmdbd.' >&2 && exit 1; }
if ! lists association "cluster=$1" "user=$3"; then
    lists association "cluster=$1" "account=$2" || sacctmgr -i add account "$2" "cluster=$1"
    sacctmgr -i add user "name=$3" "account=$2" "cluster=$1"
fi
