"""Writes a request as a script, in one of the many ways that people do."""

import re
import shlex
from dataclasses import dataclass, field

_SHORT = dict(
    re.findall(
        r"(\S+)=(\S+)",
        """account=A array=a begin=b chdir=D constraint=C cpus-per-task=c dependency=d error=e
        distribution=m exclude=x gpus=G hold=H job-name=J licenses=L no-kill=k nodelist=w nodes=N
        ntasks=n output=o overcommit=O oversubscribe=s partition=p qos=q time=t""",
    )
)
_ABBREVIATED = dict(
    re.findall(
        r"(\S+)=(\S+)",
        """account=acc array=arr cpus-per-task=cpus-per-t dependency=depend error=err job-name=job
        licenses=license mem-per-cpu=mem-per-c ntasks-per-node=tasks-per-node output=out
        partition=part""",
    )
)
_NEED_EQUALS = {"exclusive", "nice", "propagate"}  # their values are optional
_REMARKS = ("# as in the wiki", "# don't change", "  # was --nodes=4", '## "enough"', "# a\\b")
_IGNORED = (
    *("", "", "#", "# Resources", "##SBATCH --nodes=64", "# SBATCH --exclusive"),
    *("#####SBATCH --gres=gpu:8", "#sbatch -t 1", "  #SBATCH --mem=9T", "# sbatch -N 9 job.sh"),
)
_SLIPS = (
    *("--ntask-per-node=4", "--cpu-per-task=2", "--time = 10:00", "–mem=4G", "--mem 4 GB", "-N=1"),
    *('--job-name="half quoted', "--nodes=$NODES", "--n=2", "-J two words", "--mail-type=ALL me"),
)
_SHEBANGS = ("#!/bin/bash",) * 4 + ("#!/bin/bash -l", "#!/usr/bin/env bash", "#!/bin/sh")
_OPENINGS = ("", "", "set -eu\n", 'echo "on $SLURM_JOB_NODELIST"\n', "export OMP_NUM_THREADS=1\n")
_BODIES = (
    "srun ./simulate input.dat",
    "srun -N 1 -n 2 --gres=gpu:1 --exclusive ./a.out &\nwait",
    "mpirun -np $SLURM_NTASKS ./wrf.exe \\\n    -c 4 -t 100",
    'python train.py --nodes 16 --gpus=8 --time 5 -p "$PREFIX"',
    "./step1\nsbatch --dependency=afterok:$SLURM_JOB_ID -N 8 -t 2-0 step2.sh",
    "#SBATCH --nodes=50\n#SBATCH --time=1\n./run",
    "cat > next.sh <<'END'\n#!/bin/bash\n#SBATCH -p other --mem=2T\n./post\nEND\nsbatch next.sh",
    'ARGS=(\n  --mem=900G\n  -c 99\n)\nRscript fit.R "${ARGS[@]}"  # it\'s slow',
)


@dataclass
class Script:
    text: str
    flags: list[str] = field(default_factory=list)  # given to sbatch on its command line

    @property
    def pasted(self):
        return f"sbatch {shlex.join(self.flags)} job.sh\n{self.text}" if self.flags else self.text

    def with_header(self, header):
        if header is None:
            return self.text
        shebang, *lines = self.text.splitlines()
        kept = (line for line in lines if not re.match("#(SBATCH|PBS|BSUB)", line))
        return "\n".join([shebang, header, *kept, ""])


def write(options, dice):
    options = dict(dice.sample(list(options.items()), len(options)))
    flags, lines = [], _pbs_lines(options) if dice.random() < 0.06 else []
    if options and dice.random() < 0.08:
        name = dice.choice(list(options))
        flags = shlex.split(_spell(name, options.pop(name), dice, 0.5))
    shortness, is_chatty = dice.choice([0, 0, 0.3, 1]), dice.random() < 0.4
    words = [_spell(name, value, dice, shortness) for name, value in options.items()]
    if "time" in options and dice.random() < 0.06:
        words.insert(0, "--time=00:01:00")  # the later one counts
    if dice.random() < 0.03:
        words.append(dice.choice(_SLIPS))
    while words:
        count = dice.choice([1] * 9 + [2, 3])
        remark = f" {dice.choice(_REMARKS)}" if is_chatty and dice.random() < 0.4 else ""
        gap = dice.choice([" "] * 12 + ["  ", "\t"])
        lines.append(f"#SBATCH{gap}{' '.join(words[:count])}{remark}")
        lines += [dice.choice(_IGNORED)] if is_chatty and dice.random() < 0.3 else []
        del words[:count]
    body = f"{dice.choice(_OPENINGS)}module load gcc\n{dice.choice(_BODIES)}\n"
    return Script("\n".join([dice.choice(_SHEBANGS), *lines, "", body]), flags)


def _spell(name, value, dice, shortness):
    if name in _SHORT and dice.random() < shortness:
        start, joint = f"-{_SHORT[name]}", dice.choice([" ", " ", ""])
    else:
        start = f"--{_ABBREVIATED.get(name, name) if dice.random() < 0.1 else name}"
        joint = "=" if name in _NEED_EQUALS or dice.random() < 0.85 else " "
    if value is None:
        return start
    if re.search(r"[\s'#|&]", str(value)) or dice.random() < 0.05:
        quote = '"' if "'" in str(value) else dice.choice("\"'")
        value = f"{quote}{value}{quote}"
    return f"{start}{joint}{value}"


def _pbs_lines(options):
    """Takes out of the options those that a script from the days of PBS would have."""
    lines = [
        f"#PBS {flag}{options.pop(name)}"
        for name, flag in (("partition", "-q "), ("account", "-A "), ("mail-user", "-M "))
        if name in options
    ]
    if re.fullmatch(r"\d+:\d+:\d+", str(options.get("time"))):
        lines.append(f"#PBS -l walltime={options.pop('time')}")
    if str(options.get("nodes")).isdecimal() and "ntasks-per-node" in options:
        lines.append(f"#PBS -l nodes={options.pop('nodes')}:ppn={options.pop('ntasks-per-node')}")
    return lines
