# shellcheck shell=sh
# Stands before every other script.
set -eu
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
unset SLURM_CONF SLURM_CONF_SERVER

# sudo may or may not have read the password that comes first.
while IFS= read -r line && [ "$line" != '-- input --' ]; do :; done

# say KEY COMMAND...: its output on one line, or no line if it fails.
say() {
    key=$1
    shift
    if said=$("$@" 2> /dev/null < /dev/null); then
        printf '%s %s\n' "$key" "$(printf %s "$said" | base64 -w0)"
    fi
}

# within SECONDS COMMAND...: tries until it succeeds.
within() {
    deadline=$(($(date +%s) + $1))
    shift
    until "$@" > /dev/null 2>&1; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 0.3
    done
}

apt_get() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq \
        -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold "$@" < /dev/null
}

has_systemd() { [ -d /run/systemd/system ]; }

pid_of() {
    case $1 in
        munge) set -- /run/munge/munged.pid munged ;;
        mariadb) set -- /run/mysqld/mysqld.pid mariadbd ;;
        *) set -- "/var/lib/slurm/$1.pid" "$1" ;;
    esac
    pid=$(cat "$1" 2> /dev/null) && grep -qs "^$pid ($2) [^Z]" "/proc/$pid/stat" && echo "$pid"
}

is_running() {
    if has_systemd; then systemctl --quiet is-active "$1"; else pid_of "$1" > /dev/null; fi
}
