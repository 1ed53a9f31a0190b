"""Draws scripts and command lines with options in every spelling, good and bad."""

from queues.scheduler.sbatch.table import BY_NAME

# Each option with values that suit the lab's partition `gpu`, and after the bar some doubtful ones.
_VALUES = """
nodes 1 1 2 2 1-2 | 0x 2-1 1,2 1-2:1 two 1.0 +1
ntasks 1 2 3 4 8 | 0 =2 2k 02
ntasks-per-node 1 2 4 | 0 -1
tasks-per-node 2 | x
ntasks-per-gpu 1 2 | 0
ntasks-per-core 1 2 | 0
ntasks-per-socket 2 | 0
cpus-per-task 1 2 4 | 0 4.0 $N
cpus-per-gpu 2 | 0
mincpus 4 | 0
sockets-per-node 1 2 | 0
cores-per-socket 2 | 0
threads-per-core 1 2 | 0
extra-node-info 2 1:2 *:*:1 | a
hint nomultithread multithread compute_bound memory_bound | NoMultithread none
gres gpu gpu:1 gpu:2 gpu:h100:2 gpu:h100 none shard:1 gpu:0 | gpu: NONE gpu=2 gres/gpu:1 gpu:1,gpu:2 gpu:1,shard:1 gpu:h100:x
gpus 1 2 4 h100:2 h100:4 | 0 h100 h100: 2,4
gpus-per-node 1 2 h100:2 | 0 h100=2
gpus-per-task 1 2 h100:1 | 0 h100
gpus-per-socket 1 | 0
tres-per-task cpu=2 gres/gpu=1 gres/gpu:h100=1 | mem=1 cpu:2 gpu:1 gres:gpu:1 cpu=0
gres-flags enforce-binding disable-binding | x enforce-binding,disable-binding one-task-per-sharing
mem 1G 2000 1500mb 0 2048k | 1.5G 1GiB 1B G
mem-per-cpu 1G 500 | 0 1gb -1
mem-per-gpu 1G 2000M | 1g x
time 10 1:30 1:00:00 0-1 0-0:30 | 1h 1- :30 1:2:3:4 1.5 10:
time-min 5 | x
exclusive - - user | mcs topo yes
oversubscribe - | x
overcommit - |
contiguous - |
spread-job - |
nodelist gpu01 gpu[01-02] | gpu01,gpu01 gpu[01
constraint epyc epyc&epyc (epyc,epyc) | epyc& &epyc epyc&&epyc (epyc ((epyc)) epyc)
exclude gpu04 gpu[05-06] | gpu[2-1]
array 1-3 [1-3] 1,2%1 0-4:2 | 3-1 1-3% a 1-3, 1-3:0
begin now+60 now+1hour 23:00 tomorrow 2031-01-02T03:04 | now+1h 25:00 soon teatime 1/2/31 9:00pm 12
deadline now+9days 2032-01-01 | x
dependency singleton | afterok afterok: after_ok:1 afterok:$JOB singleton,
nice - 10 | x
switches 1 1@10 | 0 1@x
segment 1 2 | x
distribution block cyclic:block | plane plane=2 x block,pack *:* pack
job-name a a#b "a~b" a\\~b | a~b "a "" hetjob :
comment 'it"s' "a#b" | it's
mail-type END,FAIL all | x END,x
signal B:USR1@60 10 | USR3 B:SIGTERM@x
open-mode append | x
wait-all-nodes 1 | 2
kill-on-invalid-dep yes | 1
no-kill - | off x
requeue - | x
propagate - NONE |
profile task | x
gpu-bind closest none single:1 | x
gpu-freq high | x
mem-bind local | x
cpu-freq high 2000000 | x
acctg-freq task=30 30 | x
export NONE ALL,A=1 |
ignore-pbs - |
"""  # noqa: E501
_OPTIONS = {
    name: (good.split(), doubtful.split())
    for name, _, rest in (line.partition(" ") for line in _VALUES.strip().split("\n"))
    for good, _, doubtful in [rest.partition("|")]
}
_COMMON = ["nodes", "ntasks", "ntasks-per-node", "cpus-per-task", "gres", "gpus", "gpus-per-task"]
_ODD_LINES = (
    *("", "# a comment \\", "  #SBATCH -N 9", "##SBATCH -N 9", "# SBATCH -N 9", "#SBATCH", "true"),
    *("#SBATCH --cpus=2", "#SBATCH --nodez=2", "#SBATCH -Hn2", "#SBATCH -N 1 \\", "#SBATCH -N = 1"),
    *("#SBATCH --gres=", "#SBATCH --exclude=", "#SBATCH --constraint=", "#SBATCH --array="),
    *("#SBATCH --nodelist=", "#SBATCH --mem=", "#SBATCH --dependency=", "#SBATCH --gpus="),
    *("#PBS -l nodes=2:ppn=2", "#PBS -l walltime=00:20:00,mem=2gb", "#PBS -l nodes=1:gpus=2"),
    *("#PBS -l select=2:ncpus=4:mpiprocs=2", "#PBS -l select=1:ncpus=2:mem=1gb:ngpus=1", "#PBS -V"),
    *("#PBS -j oe", "#PBS -m abe", "#PBS -t 1-2", "#PBS -X", "#PBS -l naccelerators=1"),
    *("#BSUB -n 4", "#BSUB -W 20", "#BSUB -M 1000000", "#BSUB -x", '#BSUB -R "span[hosts=1]"'),
)


def draw(random):
    """Returns a script and the words of a command line."""
    lines, command = ["#SBATCH -p gpu -H"], []
    for _ in range(random.randint(1, 5)):
        name = random.choice(_COMMON if random.random() < 0.45 else list(_OPTIONS))
        good, doubtful = _OPTIONS[name]
        value = random.choice(doubtful if doubtful and random.random() < 0.15 else good)
        words = _spelled(random, BY_NAME[name], value.replace("~", " "))
        if random.random() < 0.2 and name not in ("job-name", "comment", "ignore-pbs"):
            command += words
        else:
            lines.append(" ".join(["#SBATCH", *words, *random.choice(([], [], ["# why"]))]))
    if random.random() < 0.3:
        lines.insert(random.randint(1, len(lines)), random.choice(_ODD_LINES))
    return "\n".join(["#!/bin/bash", *lines, "sbatch -N 9 next.sh", ""]), command


def _spelled(random, option, value):
    name = option.name[: -random.randint(1, 3)] if random.random() < 0.1 else option.name
    name = name or option.name
    if value == "-":
        return [f"--{name}"]
    ways = [[f"--{name}={value}"]] * 2
    if option.takes == "=":
        ways.append([f"--{name}", value])
        ways += [[f"-{option.letter}", value], [f"-{option.letter}{value}"]] * bool(option.letter)
    return random.choice(ways)
