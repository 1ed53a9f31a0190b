# shellcheck shell=sh
# One broken source of somebody else's must not stop us. What is missing shows afterwards.
apt_get update || true
