"""This is the table of every option that sbatch has had from 22.05 to 26.05.

A modelled option becomes part of the request. A harmless one changes neither whether a job is
accepted nor when it starts. One that is not modelled makes the verdict `unknown`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

RELEASES = ("22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05")

# "=" takes a value and "[=]" may. "*" carries over to the later parts of a heterogeneous job.
# "23.02-" came with that release, and "-24.05" went with it.
_SBATCH = """
modelled:
    -A/--account=*  -a/--array=*  -b/--begin=*  --cluster=*  -M/--clusters=*  -C/--constraint=
    --contiguous  --cores-per-socket=  --cpus-per-gpu=  -c/--cpus-per-task=  --deadline=*
    -d/--dependency=*  -m/--distribution=  -x/--exclude=*  --exclusive[=]  -B/--extra-node-info=
    -G/--gpus=  --gpus-per-node=  --gpus-per-socket=  --gpus-per-task=  --gres=  --gres-flags=
    --hint=  -H/--hold*  --ignore-pbs*  -L/--licenses=  --mem=*  --mem-per-cpu=  --mem-per-gpu=
    --mincpus=  --nice[=]*  -w/--nodelist=  -N/--nodes=  -n/--ntasks=  --ntasks-per-core=
    --ntasks-per-gpu=  --ntasks-per-node=  --ntasks-per-socket=  --ntasks-per-tres=
    -O/--overcommit  -s/--oversubscribe  -p/--partition=  --prefer=*  -q/--qos=*  --reservation=*
    --segment=24.05-  --sockets-per-node=  --spread-job  --switches=  --tasks-per-node=
    --threads-per-core=  -t/--time=*  --time-min=*  --tmp=  --tres-per-task=23.02-
    --use-min-nodes
harmless:
    --acctg-freq=*  --autocomplete=23.02-  -D/--chdir=*  --comment=*  --container=*
    --container-id=*23.02-  --container-type=*26.05-  --context=*  --cpu-freq=  --delay-boot=*
    -e/--error=*  --export=*  --export-file=*  --get-user-env[=]*-25.05  --get-user-env*25.05-
    --gpu-bind=  --gpu-freq=  -h/--help  -i/--input=*  -J/--job-name=*  --kill-on-invalid-dep=*
    --mail-type=  --mail-user=  --mem-bind=  --mem-update=*26.05-  --network=  -k/--no-kill[=]*
    --no-requeue*  --oom-kill-step[=]*24.11-  --open-mode=*  -o/--output=*  --parsable*
    --power=-24.05  --profile=*  --propagate[=]*  -Q/--quiet*  --requeue*-25.11
    --requeue[=]*25.11-  --signal=*  --stepmgr*24.05-  --test-only*
    --tres-bind=23.11-  --usage  -v/--verbose*  -V/--version  -W/--wait*
    --wait-all-nodes=*  --wckey=*  --wrap=*
not modelled:
    --batch=*  --bb=  --bbf=*  --cluster-constraint=*  --consolidate-segments25.11-
    -S/--core-spec=  --external25.05-  --extra=*23.02-  --gid=*  --mcs-label=*  -F/--nodefile=
    --priority=*  --reboot*  --resources=25.11-  --resv-ports[=]24.05-  --spread-segments25.11-
    --thread-spec=  --uid=*
"""
# A site may add options with a SPANK plugin, and Slurm does not say whether it has. These are the
# options of Pyxis, which is the usual one.
_PLUGINS = """
not modelled:
    --container-entrypoint  --container-env=  --container-image=  --container-mount-home
    --container-mounts=  --container-name=  --container-readonly  --container-remap-root
    --container-save=  --container-workdir=  --container-writable  --no-container-entrypoint
    --no-container-mount-home  --no-container-remap-root
"""
_SRUN_AND_SALLOC = """
harmless:
    --accel-bind=  --bcast[=]  --bell  --cpu-bind=  --epilog=  --exact  -I/--immediate[=]
    -K/--kill-on-bad-exit[=]  -l/--label  --mpi=  --multi-prog  --no-bell  --no-shell  --overlap
    -E/--preserve-env  --prolog=  --pty[=]  --task-epilog=  --task-prolog=  -u/--unbuffered
    --x11[=]
"""
_ENTRY = re.compile(
    r"(?P<effect>[a-z ]+):|(?:-(?P<letter>\w)/)?--(?P<name>x11|[a-z-]*[a-z])(?P<takes>=|\[=\])?"
    r"(?P<carries>\*)?(?P<since>[0-9.]+)?-?(?P<until>[0-9.]+)?"
)


class Option(NamedTuple):
    name: str
    letter: str = ""
    takes: str = ""  # "=", "[=]" or nothing
    effect: str = "harmless"
    carries_over: bool = False
    since: str = ""
    until: str = ""


def _parse(table: str) -> list[Option]:
    options, effect = [], ""
    for heading, letter, name, takes, carries, since, until in _ENTRY.findall(table):
        effect = heading or effect
        if name:
            options.append(Option(name, letter, takes, effect, bool(carries), since, until))
    return options


SBATCH = _parse(_SBATCH)
PLUGINS = _parse(_PLUGINS)
SRUN_AND_SALLOC = _parse(_SRUN_AND_SALLOC)
BY_NAME = {option.name: option for option in (*SBATCH, *PLUGINS, *SRUN_AND_SALLOC)}


@lru_cache(maxsize=32)
def of_release(release: str) -> tuple[Option, ...]:
    return tuple(one for one in SBATCH if one.since <= release < (one.until or "~"))
