# shellcheck shell=sh
# command COMMAND...: with the distribution's Slurm, whatever the login's own settings.
exec "$@"
