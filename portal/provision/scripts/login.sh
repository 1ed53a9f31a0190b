# shellcheck shell=sh
# Who has logged in.
say user id -un
say uid id -u
say group id -gn
say gid id -g
say home printenv HOME
