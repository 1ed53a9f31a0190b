# shellcheck shell=sh
# start DAEMON: returns once it answers.
name=$1

detached() {
    user=$1
    shift
    setsid setpriv --reuid "$user" --regid "$user" --init-groups env -i "PATH=$PATH" "$@" \
        < /dev/null > "/var/log/$name.start" 2>&1
}

launch() {
    cd /
    if has_systemd; then
        systemctl reset-failed "$name" 2> /dev/null || true
        systemctl --quiet enable "$name" && systemctl start "$name"
        return
    fi
    case $name in
        munge) install -d -o munge -g munge /run/munge && detached munge munged ;;
        mariadb) detached root /etc/init.d/mariadb start ;;
        slurmd) detached root slurmd ;;
        *) detached slurm "$name" ;;
    esac
}

answers_or_is_dead() {
    is_running "$name" || return 0
    case $name in
        munge) munge --no-input ;;
        mariadb) mariadb-admin ping ;;
        slurmdbd) sacctmgr list cluster ;;
        slurmctld) sinfo ;;
    esac
}

case $name in
    slurm*) install -d -o slurm -g slurm /var/log/slurm /var/lib/slurm /var/lib/slurm/slurmctld ;;
esac
has_started() {
    within 30 is_running "$name" && within 120 answers_or_is_dead && is_running "$name"
}
if ! { launch && has_started; }; then
    {
        if has_systemd; then journalctl -q -n 4 -o cat -u "$name" || true; fi
        tail -q -n 4 "/var/log/slurm/$name.log" "/var/log/$name.start" 2> /dev/null || true
    } >&2
    exit 1
fi
