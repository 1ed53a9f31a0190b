# shellcheck shell=sh
# stop DAEMON...
has_stopped() { ! is_running "$1"; }
for name in "$@"; do
    if has_systemd; then
        systemctl stop "$name"
    elif pid=$(pid_of "$name"); then
        kill "$pid"
        within 60 has_stopped "$name" || { echo "$name did not stop in 60 s." >&2 && exit 1; }
    fi
done
