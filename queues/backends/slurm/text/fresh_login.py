"""This module runs sbatch in a fresh login of the user's, and tells whether it got that far.

The login is interactive, since `.bashrc` files set up conda only in such a shell. It starts from
an empty environment, so the job gets the user's own variables, limits and functions, and no others.
"""

import posixpath
import re
import shlex
from dataclasses import replace

from queues.backends.slurm.text import sbatch, staging
from queues.backends.slurm.text.runner import Runner, refusal
from queues.scheduler.backend import BackendError
from queues.scheduler.scripts import SbatchCall
from queues.scheduler.submissions import Outcome, StagedFile, SubmitResult
from queues.scheduler.transports import Reply
from queues.scheduler.transports.process import Interrupted

_SLACK_S = 10
_NOT_INTERACTIVE = (
    "Your shell's start-up files do not come to an end in an interactive login without a "
    "terminal, so a non-interactive login was used. Parts of .bashrc may have been skipped."
)

# Whoever makes the file `began` decides: either sbatch starts, once, or it never will. The command
# is also on stdin, for csh, which takes -l only alone, and for a profile that ends in `exec zsh`.
# The shell writes to files, since a program that a profile leaves running would hold a pipe open.
_LOGIN = r"""limit=$1 home=$2
dir=$(mktemp -d) || exit 1
trap 'rm -rf "$dir"' EXIT
base64 -d | tar -x -m -f - -C "$dir" || exit 1
command -v sbatch >"$dir/sbatch" || { echo "sbatch is not on the PATH." >&2; exit 1; }
command -v scontrol >"$dir/scontrol"
bash=$(command -v bash) || { echo "bash is not on the PATH." >&2; exit 1; }
export -p | grep -E '^export SLURM_CONF(_SERVER)?=' >"$dir/cluster"
user=$(id -un); shell=$(getent passwd "$user" | cut -d: -f7); shell=${shell:-/bin/sh}
if test -n "$SUDO_USER"; then
    mask=$(awk '$1 == "UMASK" { print $2 }' /etc/login.defs 2>/dev/null); umask "${mask:-022}"
fi
cat /etc/environment /etc/default/locale 2>/dev/null | tr -d "\"'" |
    sed -nE 's/^(export +)?([A-Za-z_][A-Za-z0-9_]*=)/\2/p' >"$dir/variables"
set -- PATH=/usr/local/bin:/usr/bin:/bin
while IFS= read -r line; do set -- "$@" "$line"; done <"$dir/variables"
set -- setsid -w timeout -s KILL "$limit" env -i "$@" \
    "HOME=$home" "USER=$user" "LOGNAME=$user" "SHELL=$shell" TERM=xterm "$shell" -l
echo "exec $bash $dir/run" >"$dir/command"
cd "$home" 2>/dev/null
echo "logging in"
"$@" -i -c "$(cat "$dir/command")" <"$dir/command" >"$dir/login" 2>&1; status=$?
if ! test -e "$dir/began" && test $status -ne 137; then
    case $shell in *csh) ;; *) echo "not interactive" ;; esac
    "$@" <"$dir/command" >"$dir/login" 2>&1; status=$?
fi
if (set -C; : >"$dir/began") 2>/dev/null; then
    echo "not sent $status"; tail -c 600 "$dir/login" >&2
else
    echo "status $(cat "$dir/status" 2>/dev/null)"; cat "$dir/out"; cat "$dir/err" >&2
fi; true"""
# This is bash, since dash drops exported functions such as `module`. It sets no variable, lest the
# job inherit it, and undoes those that would send the job elsewhere or hide its id. The login's
# own sbatch may be a wrapper, and is used unless the login has another installation of Slurm.
_RUN = r"""(set -C; : >"${0%%/*}/began") 2>/dev/null || exit
exec </dev/null >"${0%%/*}/out" 2>"${0%%/*}/err"
unset SLURM_CONF SLURM_CONF_SERVER SLURM_CLUSTERS SBATCH_CLUSTERS SBATCH_WAIT
. "${0%%/*}/cluster"
type -P sbatch >/dev/null || PATH=$PATH:$(command -p dirname "$(<"${0%%/*}/sbatch")")
test "$(type -P scontrol)" -ef "$(<"${0%%/*}/scontrol")" && set -- sbatch ||
    set -- "$(<"${0%%/*}/sbatch")"
%s && "$1" %s
echo $? >"${0%%/*}/status"
"""
_SHELL_NOISE = re.compile(r".*(cannot set terminal process group|no job control|access tty).*\n?")


def submit(runner: Runner, call: SbatchCall) -> SubmitResult:
    name = posixpath.basename(call.path)
    files = [StagedFile("run", _run(call, name).encode())]
    files += [] if call.copy is None else [StagedFile(f"copy/{name}", call.copy)]
    arguments = "sh", "-c", _LOGIN, "sh", f"{runner.timeout_s:g}", call.home
    try:
        reply = runner.call(
            arguments, timeout_s=runner.timeout_s + _SLACK_S, stdin=staging.packed(files)
        )
    except Interrupted as error:
        return SubmitResult(outcome=Outcome.UNKNOWN, message=str(error))
    return parse(reply)


def _run(call: SbatchCall, name: str) -> str:
    before = [["command", "-p", "mkdir", "-p", "--", one] for one in call.new_folders]
    before.append(["builtin", "cd", "--", call.folder])
    script = shlex.quote(call.path) if call.copy is None else '"${0%/*}"/copy/' + shlex.quote(name)
    words = shlex.join([*sbatch.COMMAND[1:], *call.flags]), script, shlex.join(call.arguments)
    return _RUN % (" && ".join(map(shlex.join, before)), " ".join(words))


def parse(reply: Reply) -> SubmitResult:
    """Raises BackendError if sbatch certainly never started."""
    if "logging in\n" not in reply.stdout and 0 < reply.status < 124:
        raise BackendError(refusal(reply))
    if unsent := re.search("^not sent ([0-9]+)$", reply.stdout, re.MULTILINE):
        how = "did not come to an end in time" if unsent[1] == "137" else "ended or was refused"
        said = _SHELL_NOISE.sub("", reply.stderr).strip()
        raise BackendError(f"Your login {how}, so sbatch was not run. {said}".strip())
    ended = re.search("^status ([0-9]*)\n", reply.stdout, re.MULTILINE)
    output = bytearray(reply.stdout[ended.end() :].encode() if ended else b"")
    said = re.sub(r"(?m)^\S+/run: line [0-9]+: ", "", reply.stderr)
    result = sbatch.parse(Reply(int(ended[1]) if ended and ended[1] else -1, output, said))
    if result.outcome == Outcome.ACCEPTED and "not interactive\n" in reply.stdout:
        return replace(result, message=f"{result.message}\n{_NOT_INTERACTIVE}".strip())
    return result
