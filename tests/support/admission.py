"""A lab with every kind of limit, and requests that Slurm refuses, starts or leaves waiting."""

import re
import time

from tests.support.machine import eventually

PARTITIONS = """
PartitionName=DEFAULT MaxTime=04:00:00 Nodes=cpu[01-02]
PartitionName=nodefault
PartitionName=DEFAULT DefaultTime=01:00:00
PartitionName=BIGMEM
PartitionName=single MaxNodes=1
PartitionName=pairs MinNodes=2
PartitionName=resv ReqResv=YES
PartitionName=roots RootOnly=YES
PartitionName=outside AllowGroups="domain admins,bob"
PartitionName=theirs AllowAccounts=physics
PartitionName=highonly AllowQos=high
PartitionName=down State=DOWN
PartitionName=drain State=DRAIN
PartitionName=elsewhere AllocNodes=cpu01
PartitionName=capped QOS=ofpartition
PartitionName=billed Nodes=gpu[01-02] TRESBillingWeights=CPU=1,Mem=1G,GRES/gpu=10
"""
QOS = {
    "wall": "MaxWall=30",
    "longwall": "MaxWall=600",
    "denywall": "MaxWall=30 Flags=DenyOnLimit",
    "safewall": "MaxWall=30 UsageFactor=2 Flags=UsageFactorSafe",
    "minutes": "MaxTRESMins=cpu=100",
    "denyminutes": "MaxTRESMins=cpu=100 Flags=DenyOnLimit",
    "doubled": "MaxTRESMins=cpu=100 UsageFactor=2",
    "safeminutes": "MaxTRESMins=cpu=100 UsageFactor=2 Flags=UsageFactorSafe",
    "budget": "GrpTRESMins=cpu=1000",
    "denybudget": "GrpTRESMins=cpu=1000 Flags=DenyOnLimit",
    "spent": "GrpTRESMins=gres/gpu=0 Flags=NoDecay",
    "grpwall": "GrpWall=100",
    "booked": "GrpTRESRunMins=cpu=100",
    "odd": "MaxTRES=cpu=3",
    "denyodd": "MaxTRES=cpu=3 Flags=DenyOnLimit",
    "pernode": "MaxTRESPerNode=cpu=8",
    "onenode": "MaxTRES=node=1",
    "needsgpu": "MinTRES=gres/gpu=1",
    "denyneedsgpu": "MinTRES=gres/gpu=1 Flags=DenyOnLimit",
    "typed": "MaxTRES=gres/gpu:h100=1",
    "bill": "MaxTRES=billing=25",
    "licensed": "MaxTRES=license/ansys=2",
    "nojobs": "MaxJobsPU=0",
    "nosubmit": "MaxSubmitJobsPerUser=0",
    "reserved": "Flags=RequiresReservation",
    "ofpartition": "MaxTRES=cpu=4",
    "over": "MaxTRES=cpu=16 Flags=OverPartQOS",
    "lifts": "Flags=PartitionTimeLimit,PartitionMaxNodes,PartitionMinNodes",
    "twice": "LimitFactor=2",
}
LINES = """
-C nosuch; -C x86|nosuch; -C x86; --prefer=nosuch; -x nosuch; -w nosuch; -w gpu01
-w cpu01 -x cpu01; -w cpu03; -x gpu01; --gres=fpga:1; -p gpu --gres=gpu:nosuch:1
-p gpu --gres=gpu:9; --gres=gpu:1; -N 5; -N 3; -n 300; -c 65; --mem=600G; -L nosuch; -L ansys:11
-L ansys:10; -L ANSYS; -L ansys:6,ansys:6; -L ansys:0; -L ansys|matlab; -L ansys:11|matlab
-L ansys,matlab:5; -a 1000; -a 1001; -A physics; -A nosuch; -q nosuch; -q onegpu
--reservation=nosuch; -p debug -t 2:00:00; -p debug -t 2:00:00 --time-min=10
-p debug -t 3:00:00 --time-min=2:00:00; -t 10 --time-min=20; --time-min=2:00:00
-t 2:00:00 --deadline=now+1hour; --deadline=now+30minutes
-t 2:00:00 --time-min=10 --deadline=now+1hour; -t 10 --deadline=now+1hour; -b now+1hour; -b now; -H
-b now+2hours --deadline=now+1hour; -p nodefault --deadline=now+1hour; -d afterok:999999
-d afternotok:999999; -d afterany:999999; -d after:999999; -d nonsense; -d singleton
-p BIGMEM -c 4; -p BIGMEM -c 8; -p BIGMEM -c 8 -q twice; -p single -N 2; -p single -N 1-2
-p single -n 8; -p single -n 100; -p pairs; -p pairs -N 1; -p pairs -n 1; -p pairs -n 4; -p resv
-p roots; -p outside; -p theirs; -p highonly -q normal; -p highonly -q high; -p down; -p drain
-p elsewhere; -p capped -c 8; -p capped -c 8 -q over
-p single -N 2 -t 5:00:00 -q lifts; -p pairs -N 1 -q lifts; -q wall; -q wall -t 30
-q wall -t 60 --time-min=10; -p nodefault -q wall; -p nodefault -q longwall; -p nodefault
-q denywall; -q denywall -t 60 --time-min=10; -q safewall -t 15; -q safewall -t 20
-q minutes -c 2 -t 50; -q minutes -c 2 -t 51; -q minutes -t 60; -q minutes -c 2 -t 60 --time-min=10
-q denyminutes -c 2 -t 60 --time-min=10; -p nodefault -q denyminutes -c 2
-p nodefault -q minutes -c 2; -q doubled -c 2 -t 50; -q safeminutes -c 2 -t 50
-q safeminutes -c 2 -t 25; -q budget -c 2 -t 600; -q denybudget -c 2 -t 600; -q spent
-q spent -p gpu -G 1; -q grpwall -t 200; -q booked -c 2 -t 60; -q odd -c 2; -q odd -c 3
-q odd -n 3; -q denyodd -c 3; -q denyodd -c 4; -q odd --exclusive; -q odd -n 2 --exclusive
-q pernode -N 2 -c 8; -q pernode -c 10; -q onenode -N 1-2; -q onenode -N 2; -q onenode -n 100
-q needsgpu; -q needsgpu -n 4; -q denyneedsgpu; -q needsgpu -p gpu -G 1; -q typed -p h100 -G 2
-q typed -p h100 -G h100:2; -q typed -p h100 -G 1 --exclusive; -q bill -p billed -G 2 --mem=2G
-q bill -p billed -G 2 -c 4 --mem=4G; -q bill -p billed -G 2 -n 8 --mem=1G; -q licensed -L ansys:3
-q nojobs; -q nosubmit; -q short -t 10 -a 1-5; -q reserved
-q wall -t 120 --time-min=60; -p nodefault -q wall --time-min=60; -q denyodd -N 1-2 -c 2
-p BIGMEM -N 1-2 -c 4; -q odd -N 1-2 -c 2; -p debug -t 2:00:00 -c 65; -p down -c 65; -q wall -c 65
-p single -N 2 -c 65; -p theirs -c 65
"""
SCRIPT = """set -f; while read -r line; do
echo "$(sbatch --parsable -o /dev/null -J "$line" $line --wrap true 2>&1 </dev/null | tr '\\n' ' ')"
done"""


def lines(text=LINES):
    return [line.strip() for line in re.split("[;\n]", text) if line.strip()]


def set_up(lab):
    conf = lab.state / "etc/slurm/nodes.conf"
    conf.write_text(conf.read_text().replace("PartitionName=", f"{PARTITIONS}PartitionName=", 1))
    commands = [f"add qos {name} {limits}" for name, limits in QOS.items()]
    commands.append(f"modify user alice where account=ml set QOS+={','.join(QOS)}")
    commands.append("add user alice Account=ml Partition=BIGMEM MaxTRES=cpu=4 QOS=normal,twice")
    lab.run("sh", "-c", " && ".join(f"sacctmgr -i -Q {one}" for one in commands))


def configure(lab, **settings):
    """Restarts the controller with these settings, and with a scheduler that passes often."""
    conf = lab.state / "etc/slurm/slurm.conf"
    text = conf.read_text()
    for key, value in {"SchedulerParameters": "bf_interval=1,sched_interval=1", **settings}.items():
        text = re.sub(rf"(?m)^{key}=.*\n", "", text) + f"{key}={value}\n"
    lab.run("scancel", "--user=alice")
    with lab.outage("stop"):
        conf.write_text(text)
    eventually(lambda: lab.run("sinfo", "-h", "-n", "cpu01", "-o", "%t").startswith("idle"))


def outcomes(lab, requests):
    """Tells of each request whether it was refused, starts or waits, with Slurm's words."""
    found = _submit_together(lab, requests)
    for line, (_, words) in list(found.items()):
        if re.search("PENDING (Priority|Resources|Nodes required|None)", words):
            found |= _submit_together(lab, [line], pause_s=2.5)  # others may have been in its way
    return found


def _submit_together(lab, requests, pause_s=6):
    said = lab.run("bash", "-c", SCRIPT, user="alice", stdin="\n".join(requests) + "\n")
    replies = dict(zip(requests, said.splitlines(), strict=True))
    listing = "squeue", "-h", "-t", "all", "-o", "%F %T %r %l"
    before, now = None, lab.run(*listing)
    while before != now:
        time.sleep(pause_s)
        before, now = now, lab.run(*listing)
    lab.run("scancel", "--user=alice")
    states = dict(line.split(maxsplit=1) for line in now.splitlines())

    def outcome(reply):
        if not (last := reply.split()[-1]).isdecimal():
            return "refused", reply
        has_run = not states[last].startswith(("PENDING", "DEADLINE"))
        return "starts" if has_run else "waits", states[last]

    return {line: outcome(reply) for line, reply in replies.items()}
