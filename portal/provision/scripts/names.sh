# shellcheck shell=sh
# names MARK, with our lines of /etc/hosts on stdin. In place: in a container it is a mount.
others=$(sed "/$1\$/d" /etc/hosts)
ours=$(cat)
printf '%s\n' "$others" ${ours:+"$ours"} > /etc/hosts
