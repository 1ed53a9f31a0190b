# shellcheck shell=sh
# install PACKAGE...
if has_systemd; then
    # Its package starts it, and with no configuration yet it would hold apt up for 90 s.
    systemctl --quiet --runtime mask slurmd
    trap 'systemctl --quiet --runtime unmask slurmd' EXIT
fi
apt_get install --yes --no-install-recommends --no-remove --no-upgrade "$@"
