import pytest

from portal.provision import addresses, files, hardware, summary
from portal.provision.files import File
from tests.support.hosts import gpus
from tests.support.hosts.inventory import host, planned


def lines(plan, path=files.SLURM_CONF, place=0):
    return plan.changes[place].files[path].text.splitlines()


def test_a_node_is_stated_as_probed_with_memory_left_for_its_system():
    assert (
        "NodeName=b NodeAddr=10.0.0.2 CPUs=4 Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 "
        "RealMemory=15360"
    ) in lines(planned(host("a", 1), host("b", 2)))


def test_slurmd_has_the_last_word_on_cores_of_two_kinds():
    lscpu = "0,0\n0,0\n1,0\n2,0"
    slurmd = "NodeName=a CPUs=2 Boards=1 SocketsPerBoard=1 CoresPerSocket=1 ThreadsPerCore=2"
    assert hardware.shape(lscpu, "") == hardware.CpuTopology(1, 3, 1)
    assert hardware.shape(lscpu, slurmd) == hardware.CpuTopology(1, 1, 2)


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("Tesla V100-SXM2-32GB", "v100"),
        ("NVIDIA GeForce RTX 4070 Ti", "rtx_4070_ti"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx_6000_ada"),
        ("odd\nProlog=/x", "odd_prolog_x"),
    ],
)
def test_a_gpu_gets_a_short_plain_type(product, model):
    assert hardware.model(product) == model


def test_mixed_gpus_keep_their_own_devices():
    report = gpus.report(("NVIDIA L40S", 3), ("NVIDIA A100-PCIE-40GB", 0), ("NVIDIA L40S", 1))
    plan = planned(host("a", 1, gpus=report), accounting=True)
    assert lines(plan, files.GRES_CONF)[2:] == [
        "Name=gpu Type=l40s File=/dev/nvidia3",
        "Name=gpu Type=l40s File=/dev/nvidia1",
        "Name=gpu Type=a100 File=/dev/nvidia0",
    ]
    assert any(line.endswith(" Gres=gpu:l40s:2,gpu:a100:1") for line in lines(plan))
    assert "AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:l40s" in lines(plan)


@pytest.mark.parametrize(("models", "is_told"), [("L4 L4 A2", False), ("L4 A2 L4", True)])
def test_unconfined_gpus_that_slurm_numbers_otherwise_are_told_of(models, is_told):
    report = gpus.report(*zip(models.split(), (2, 0, 1), strict=True))
    plan = planned(host("a", 1, gpus=report, cgroups=""))
    assert ("numbers the GPUs of a otherwise" in " ".join(summary.describe(plan))) == is_told


@pytest.mark.parametrize(
    "output", [{"gpus": gpus.report(("A100", 0), mig="Enabled")}, {"nvidia_cards": "0x030200"}]
)
def test_gpus_that_cannot_be_used_are_left_out_aloud(output):
    plan = planned(host("a", 1, **output))
    assert "GresTypes=gpu" not in lines(plan)
    assert "GPUs on a are left out" in "".join(summary.describe(plan))


@pytest.mark.parametrize(
    ("release", "output", "plugin", "tracker"),
    [
        ("23.11", {}, "autodetect", "cgroup"),
        ("23.11", {"cgroups": "v1", "systemd": None}, "autodetect", "cgroup"),
        ("23.11", {"systemd": None}, "cgroup/v1", "linuxproc"),
        ("24.11", {"cgroups": None}, "disabled", "linuxproc"),
    ],
)
def test_jobs_are_confined_only_if_every_host_can(release, output, plugin, tracker):
    plan = planned(
        host("a", 1, slurm_offered=release), host("b", 2, slurm_offered=release, **output)
    )
    assert f"CgroupPlugin={plugin}" in lines(plan, files.CGROUP_CONF)
    assert f"ProctrackType=proctrack/{tracker}" in lines(plan)
    assert ("ConstrainDevices=yes" in lines(plan, files.CGROUP_CONF)) == (tracker == "cgroup")


def test_the_default_partition_holds_the_nodes_that_see_the_runs():
    hosts = host("n1", 1), host("n2", 2), host("n3", 3)

    def partitions(**peers):
        found = lines(planned(*hosts, peers=peers))
        return [line.split(" DefMem")[0] for line in found if line.startswith("Partition")]

    assert partitions() == ["PartitionName=all Nodes=n[1-3] Default=YES"]
    assert partitions(n2={"shares_runs": False}) == [
        "PartitionName=all Nodes=n[1-3] Default=NO",
        "PartitionName=shared Nodes=n[1,3] Default=YES",
    ]


def test_pyxis_is_built_for_this_slurm_and_enroot_gets_a_place_that_users_can_write():
    plan = planned(host("a", 1), host("b", 2, **{"program:enroot": "/bin/enroot"}), containers=True)
    assert [one.container_parts for one in plan.changes] == [("enroot", "pyxis"), ("pyxis",)]
    assert "libslurm-dev" in plan.changes[1].packages
    required = "required /usr/local/lib/nodeglass/pyxis-0.24.0-slurm-23.11.so"
    assert lines(plan, files.PYXIS_CONF, 1)[1:] == [required]
    assert lines(plan, files.ENROOT_CONF)[1].startswith("ENROOT_RUNTIME_PATH ${XDG_CACHE_HOME:-")


def test_no_secret_is_shown():
    key = File(b"the munge key", "munge", "644")
    plan = planned(host("a", 1, {files.MUNGE_KEY: key}), host("b", 2), accounting=True)
    shown = "\n".join([*summary.describe(plan), *summary.differences(plan), repr(plan)])
    assert f"StoragePass={plan.secrets.database_password}" in lines(plan, files.DBD_CONF)
    assert plan.secrets.database_password not in shown
    assert "the munge key" not in shown
    assert [one.files[files.MUNGE_KEY] for one in plan.changes] == [
        File(key.data, "munge", "600")
    ] * 2


def rented(number):
    return addresses.read(
        f"3: docker0    inet 172.17.0.1/16\n4: ens7    inet 10.1.0.{number}/24\n"
        f"2: ens3    inet 100.{64 + number}.0.5/24",
        "default via 100.64.0.1 dev ens3",
        "",
    )


def test_hosts_meet_on_the_network_that_they_share_unless_told_otherwise():
    both = {"a": rented(1), "b": rented(2)}
    assert addresses.choose(both, {"a": (), "b": ("127.0.0.1",)}) == {
        "a": "10.1.0.1",
        "b": "10.1.0.2",
    }
    told = addresses.host_of("ssh://ada@100.65.0.5:2222")
    assert addresses.choose(both, {"a": (told,), "b": ()})["a"] == "100.65.0.5"


def test_a_lone_workstation_needs_no_network():
    assert "SlurmctldHost=a(127.0.0.1)" in lines(planned(host("a", 1, addresses="")))


def test_only_names_that_do_not_resolve_are_listed():
    plan = planned(host("a", 1), host("b", 2), peers={"a": {"resolves": {"a": "127.0.1.1"}}})
    assert [one.names for one in plan.changes] == [["10.0.0.2 b # nodeglass provision"], None]
    assert "On a, the host's own name means loopback" in "".join(summary.describe(plan))


@pytest.mark.parametrize(("offered", "is_told"), [("", True), ("23.11.4-1", False)])
def test_a_plan_without_package_lists_names_the_plugin_that_may_be_needed(offered, is_told):
    plan = planned(host("a", 1, slurm_offered=offered), accounting=True)
    assert ("once they are updated" in " ".join(summary.describe(plan))) == is_told
