"""What one node gives a request. Each verdict is what Slurm did with such a node in a lab."""

from dataclasses import replace

import pytest

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.backends.slurm.values import gpus, gres, slurm_conf
from queues.forecast import fit as fitting
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import sbatch_options
from queues.scheduler.records import LayoutRecord, ShapeRecord

LAYOUT = LayoutRecord(sockets=2, cores_per_socket=4, threads_per_core=2, tmp_disk_mib=1000)


def settings(text):
    return dict(entry.split("=", 1) for entry in text.split())


@pytest.fixture
def site(slurm):
    """Sets up one node of 2 sockets x 4 cores x 2 threads and 32000 MiB, in `main` and `other`."""

    def arrange(conf="", main="", other="", has="", version="24.11.5", **fields):
        usual = {"SelectTypeParameters": "CR_CORE_MEMORY", "DefMemPerCPU": "1000"}
        scheduling = slurm_conf.scheduling({**usual, **settings(conf), "SLURM_VERSION": version})
        slurm.about = replace(slurm.about, version=version, scheduling=scheduling)
        for name, text in (("main", main), ("other", other)):
            slurm.add_partition(name, nodelist="n1", policy=slurm_conf.policy(settings(text)))
        size = {"cpus": 16, "threads_per_core": 2, "memory_mib": 32000, "layout": LAYOUT}
        slurm.add_node("n1", partitions=("main", "other"), **{**size, **fields})
        change(gpus=gpus.devices(has, ""), other_gres=gres.others(has, ""))

    def change(**fields):
        slurm.all_nodes["n1"] = replace(slurm.all_nodes["n1"], **fields)

    arrange.change = change
    arrange.uses = lambda has, used: change(
        gpus=gpus.devices(has, used), other_gres=gres.others(has, used)
    )
    return arrange


@pytest.fixture
def run(slurm, hold):
    """Starts a job on these CPU ids of the node."""

    def running(first, last, hours=2, gpus=(), placed=None, **fields):
        job = hold("n1", hours, gpus, cpus=last - first + 1, **{"memory_mib": 100, **fields})
        (one,) = slurm.placed[job.job_id]
        slurm.placed[job.job_id] = [replace(one, cpu_ids=f"{first}-{last}", **placed or {})]
        return job

    return running


@pytest.fixture
def ask(fit):
    return lambda line: fit(f"-p main -N1 -t 10 {line}")[0]


def privately(cluster, line, *private):
    view = ClusterView(
        Access(cluster, Identity("ines", private=frozenset(private), sees_all=False))
    )
    request = sbatch_options.read(f"-p main -N1 -t 10 {line}")
    return fitting.ranked([(view, view.viewer)], request)[0].answer


def said(option):
    return option["explanation"]


@pytest.mark.parametrize(
    ("conf", "fits", "does_not"),
    [
        ("", "-n8 --hint=nomultithread", "-n12 --threads-per-core=1"),
        ("", "-n4 -c3 --ntasks-per-core=1", "-n5 -c3 --ntasks-per-core=1"),
        ("", "-n4 --ntasks-per-socket=2", "-n5 --ntasks-per-socket=2"),
        (
            "",
            "-n8 --mem-per-cpu=4000 --hint=nomultithread",
            "-n8 --mem-per-cpu=4000 --ntasks-per-core=1",
        ),
        ("", "--tmp=1000", "--tmp=1001"),
        ("", "-n1 --sockets-per-node=2", "-n1 --sockets-per-node=3"),
        ("", "--mincpus=16", "--mincpus=17"),
        ("", "-n40 --overcommit", "-n40"),
        ("SelectTypeParameters=CR_CORE_MEMORY,CR_ONE_TASK_PER_CORE", "-n8", "-n9"),
        ("SelectTypeParameters=CR_CORE_MEMORY,CR_ONE_TASK_PER_CORE", "-c16", "-n5 -c3"),
        ("SelectTypeParameters=CR_CORE", "-n16 --mem-per-cpu=9000", "--mem=33000"),
        ("MaxMemPerCPU=2000", "-n5 --mem-per-cpu=4001", "-n6 --mem-per-cpu=4001"),
        ("MaxMemPerCPU=1000", "--mem=16000", "--mem=17000"),
        ("MaxMemPerNode=12000", "-n6 --mem-per-cpu=2000", "-n7 --mem-per-cpu=2000"),
        ("MaxMemPerNode=12000", "--mem=12000", "--mem=0"),
        ("MaxMemPerNode=12000", "-n12", "--exclusive"),
    ],
)
def test_an_idle_node_takes_what_slurm_lets_it(site, ask, conf, fits, does_not):
    site(conf)
    assert (ask(fits)["verdict"], ask(does_not)["verdict"]) == ("now", "never")


@pytest.mark.parametrize(
    ("has", "fits", "does_not"),
    [
        ("gpu:l40s:2,shard:l40s:8", "--gres=shard:4", "--gres=shard:5"),
        (
            "gpu:l40s:2,shard:l40s:8",
            "-n4 --tres-per-task=gres/shard:1",
            "-n5 --tres-per-task=gres/shard:1",
        ),
        ("gpu:a100:2,gpu:v100:2", "--gres=gpu:a100:2,gpu:v100:2", "--gres=gpu:a100:1,gpu:v100:3"),
        ("bw:100,fast:no_consume:2", "--gres=bw:100,fast:2", "--gres=bw:1,fast:3"),
        ("gpu:h100:4", "--gpus=2 --ntasks-per-gpu=2 -c4", "--gpus=2 --ntasks-per-gpu=2 -c5"),
        (
            "gpu:a100:2(S:0),gpu:v100:2(S:1)",
            "--gres=gpu:a100:1 -c8 --gres-flags=enforce-binding",
            "--gres=gpu:a100:1 -c10 --gres-flags=enforce-binding",
        ),
    ],
)
def test_generic_resources_of_an_idle_node(site, ask, has, fits, does_not):
    site(has=has)
    assert (ask(fits)["verdict"], ask(does_not)["verdict"]) == ("now", "never")


@pytest.mark.parametrize(("version", "verdict"), [("22.05.8", "never"), ("24.11.5", "now")])
def test_max_mem_per_cpu_can_lower_the_cpus_of_a_task(site, ask, version, verdict):
    site("MaxMemPerCPU=2000", version=version)
    assert ask("-n6 -c3 --mem=9000")["verdict"] == verdict


@pytest.mark.parametrize(
    ("conf", "line", "words"),
    [
        ("DefMemPerCPU=0", "", "all of the node's memory, because it names no --mem"),
        ("DefMemPerCPU=0 MaxMemPerNode=12000", "", "counts as 31 GiB for want of --mem"),
        ("DefMemPerCPU=3000", "-n10", "the default is 2.9 GiB per CPU"),
        ("JobDefaults=DefCpuPerGPU=8", "--gres=gpu:2", "The default is 8 CPUs per GPU"),
        ("JobDefaults=DefMemPerGPU=16000", "--gres=gpu:2", "per GPU"),
        ("MaxMemPerCPU=1000", "--mem=16000", "within MaxMemPerCPU"),
        ("SelectType=select/linear", "", "only whole nodes"),
    ],
)
def test_a_default_is_named_as_the_obstacle(site, run, ask, conf, line, words):
    site(conf, has="gpu:h100:4")
    run(0, 1, memory_mib=4000)
    assert words in said(ask(line))


def test_shards_come_from_one_gpu_that_is_not_given_out_whole(site, run, ask):
    site(has=(has := "gpu:l40s:3,shard:l40s:12"))
    run(0, 1, 3, placed={"shared_gpu_indices": (0,), "other_gres": (("shard", 2),)})
    first = run(2, 3, 1, placed={"shared_gpu_indices": (1,), "other_gres": (("shard", 2),)})
    run(4, 5, 2, gpus=[2])
    site.uses(has, "gpu:l40s:1(IDX:2),shard:l40s:4(2/4,2/4,0/4)")
    assert ask("--gres=shard:2")["verdict"] == "now"
    assert "They have to be of one GPU" in (text := said(ask("--gres=shard:3")))
    assert f"when job {first.job_id} ends" in text


def test_shards_in_use_are_counted_from_the_jobs_before_23_11(site, run, ask):
    site(has=(has := "gpu:l40s:2,shard:l40s:8"), version="22.05.8")
    run(0, 1, placed={"shared_gpu_indices": (0,), "other_gres": (("shard", 3),)})
    run(2, 3, placed={"shared_gpu_indices": (1,), "other_gres": (("shard", 2),)})
    site.uses(has, "gpu:l40s:0(IDX:N/A),shard:l40s:5(IDX:0-1)")
    assert [ask(f"--gres=shard:{n}")["verdict"] for n in (2, 3)] == ["now", "later"]


def test_mps_runs_on_one_gpu_of_a_node_at_a_time(site, run, ask):
    site(has=(has := "gpu:t4:2,mps:t4:200"))
    run(0, 1, placed={"shared_gpu_indices": (0,), "other_gres": (("mps", 60),)})
    site.uses(has, "gpu:t4:0(IDX:N/A),mps:t4:60(60/100,0/100)")
    assert [ask(f"--gres=mps:{n}")["verdict"] for n in (30, 60)] == ["now", "later"]


def test_a_sites_own_resource_is_used_up_unless_it_is_no_consume(site, run, ask):
    site(has=(has := "bw:100,fast:no_consume:2"))
    run(0, 1, placed={"other_gres": (("bw", 70), ("fast", 0))})
    site.uses(has, "bw:70,fast:0")
    assert ask("--gres=bw:30,fast:2")["verdict"] == "now"
    assert "It needs 40 bw on one node, and the most free is 30 bw" in said(ask("--gres=bw:40"))


def test_shards_count_against_limits(site, ask, limit):
    site(has="gpu:l40s:2,shard:l40s:8")
    limit("MaxTRESPJ", 2, "gres/shard")
    assert [ask(f"--gres=shard:{n}")["verdict"] for n in (2, 3)] == ["now", "never"]


@pytest.mark.parametrize(
    ("conf", "line", "verdict"),
    [
        ("", "--gres=gpu:1", "now"),
        ("", "--gres=gpu:1 --gres-flags=enforce-binding", "later"),
        ("", "--gpus-per-socket=1 --sockets-per-node=2", "later"),
        ("SelectTypeParameters=CR_CORE_MEMORY,ENFORCE_BINDING_GRES", "--gres=gpu:1", "later"),
        (
            "SelectTypeParameters=CR_CORE_MEMORY,ENFORCE_BINDING_GRES",
            "--gres=gpu:1 --gres-flags=disable-binding",
            "now",
        ),
    ],
)
def test_free_gpus_on_a_socket_without_free_cores(site, run, ask, conf, line, verdict):
    site(conf, has="gpu:h100:4(S:0-1)")
    run(0, 7)
    run(8, 9, gpus=[2, 3])
    assert (option := ask(line))["verdict"] == verdict
    assert ("sockets" in said(option)) == (verdict == "later")


def test_a_guess_at_the_gpus_sockets_proves_nothing(site, ask):
    site(has="gpu:h100:4(S:0-1)")
    option = ask("--gres=gpu:1 -c10 --gres-flags=enforce-binding")
    assert option["verdict"] == "unknown"
    assert "does not tell each GPU's socket" in said(option)


@pytest.mark.parametrize(
    ("conf", "main"), [("SelectTypeParameters=CR_SOCKET_MEMORY", ""), ("", "MaxCPUsPerSocket=2")]
)
def test_a_job_on_each_socket_can_close_a_node(site, run, ask, conf, main):
    site(conf, main)
    run(0, 1)
    assert ask("")["verdict"] == "now"
    run(8, 9)
    assert ask("")["verdict"] == "later"


def test_restricted_cores_are_for_the_jobs_with_gpus(site, ask):
    site(has="gpu:h100:4(S:0-1)", layout=replace(LAYOUT, cores_per_gpu=1))
    lines = "-n8", "-n9", "-n10 --gres=gpu:1"
    assert [ask(line)["verdict"] for line in lines] == ["now", "never", "now"]


def test_a_forced_job_has_to_fit_into_one_row_of_cores(site, run, ask):
    site(main="OverSubscribe=FORCE:2")
    run(0, 11)
    assert ask("-n16")["notes"] == ["It would share its CPUs with running jobs."]
    run(0, 11, 1)
    site.change(cpus_allocated=12)
    assert [ask(f"-n{n}")["verdict"] for n in (4, 6)] == ["now", "later"]


@pytest.mark.parametrize(
    ("theirs", "line", "verdict"),
    [
        (True, "-n8 -s", "now"),
        (True, "-n8", "later"),
        (True, "-n2", "now"),
        (False, "-n2 -s", "later"),
    ],
)
def test_jobs_share_cores_only_if_all_asked_to(site, run, ask, theirs, line, verdict):
    site(main="OverSubscribe=YES:2")
    run(0, 11, placed={"oversubscribe": theirs})
    assert ask(line)["verdict"] == verdict


def test_another_partitions_forced_jobs_close_a_node(site, run, ask):
    site(other="OverSubscribe=FORCE:2")
    run(0, 1, partition="other")
    assert "jobs that may share cores" in said(option := ask(""))
    assert option["verdict"] == "later"


def test_gang_scheduling_lets_partitions_overlap(site, run, ask):
    site("PreemptMode=GANG")
    run(0, 15, partition="other")
    assert ask("-n16")["verdict"] == "now"


@pytest.mark.parametrize(
    ("main", "line", "user", "owner", "words"),
    [
        ("", "", "bob", "bob", "another user has claimed"),
        ("", "", "ines", "ines", ""),
        ("", "--exclusive=user", "bob", "", "other users have jobs there"),
        ("", "--exclusive=user", "ines", "", ""),
        ("ExclusiveUser=YES", "", "bob", "", "other users have jobs there"),
    ],
)
def test_nodes_that_are_kept_for_one_user(site, run, ask, main, line, user, owner, words):
    site(main=main, owner=owner)
    run(0, 1, user=user)
    assert (option := ask(line))["verdict"] == ("later" if words else "now")
    assert words in said(option)


@pytest.mark.parametrize(
    ("label", "line", "verdict"),
    [
        ("ml", "--exclusive=mcs", "now"),
        ("ml", "", "later"),
        ("vision", "--exclusive=mcs", "later"),
        ("", "--exclusive=mcs", "later"),
    ],
)
def test_nodes_that_are_kept_for_one_mcs_label(site, run, ask, label, line, verdict):
    site("MCSPlugin=mcs/account MCSParameters=ondemand,ondemandselect", mcs_label=label)
    run(0, 1)
    assert ask(line)["verdict"] == verdict


def test_a_suspended_job_keeps_its_memory_and_not_its_cores(site, run, ask):
    site()
    run(0, 15, state="SUSPENDED", memory_mib=20000)
    site.change(cpus_allocated=0)
    assert [ask(f"-n16 --mem={mib}")["verdict"] for mib in (12000, 13000)] == ["now", "unknown"]


def test_future_nodes_are_not_there(site, slurm, fit):
    site()
    slurm.add_partition("main", nodelist="n[1-4]")
    assert fit("-p main -N2")[0]["verdict"] == "never"


def test_only_cons_tres_takes_gpus_for_the_whole_job(site, ask):
    site("SelectType=select/cons_res", has="gpu:h100:4", version="22.05.8")
    assert [ask(line)["verdict"] for line in ("--gres=gpu:1", "--gpus=1")] == ["now", "never"]


def test_an_unknown_default_memory_matters_only_on_a_node_in_use(site, slurm, run, ask):
    site("DefMemPerCPU=0")
    scheduling = replace(slurm.about.scheduling, counts_memory=False)
    slurm.about = replace(slurm.about, scheduling=scheduling, untold=("default_memory",))
    assert ask("")["verdict"] == "now"
    run(0, 1)
    assert [ask(line)["verdict"] for line in ("", "--mem=1G", "--mem=0")] == [
        "unknown",
        "now",
        "later",
    ]


@pytest.mark.parametrize(
    ("conf", "line", "is_refused"),
    [
        ("", "--gres=shard:5", False),
        ("", "--gres=shard:9", True),
        ("", "-n4 --mem-per-cpu=2500 --exclusive", False),
        ("MaxMemPerNode=12000", "--mem=14000", False),
        ("MaxMemPerNode=12000 EnforcePartLimits=ALL", "--mem=14000", True),
    ],
)
def test_sbatch_queues_some_jobs_that_no_node_will_take(site, ask, conf, line, is_refused):
    site(conf, has="gpu:l40s:2,shard:l40s:8")
    assert ((option := ask(line))["verdict"], option["is_refused"]) == ("never", is_refused)


@pytest.mark.parametrize(("version", "verdict"), [("22.05.8", "unknown"), ("24.11.5", "now")])
def test_22_05_refuses_some_tasks_that_split_a_core(site, ask, version, verdict):
    site(has="gpu:h100:4", version=version)
    assert ask("--gres=gpu:1 -n2 -c3")["verdict"] == verdict


@pytest.mark.parametrize(
    ("main", "other", "line", "verdict"),
    [
        ("", "", "--gres=shard:4", "now"),
        ("", "", "--exclusive=user", "unknown"),
        ("", "", "--gres=gpu:1 -n1 --gres-flags=enforce-binding", "unknown"),
        ("OverSubscribe=FORCE:2", "OverSubscribe=FORCE:2", "-n2", "now"),
        ("OverSubscribe=FORCE:2", "OverSubscribe=FORCE:2", "-n16", "unknown"),
        ("OverSubscribe=YES:2", "", "-s", "unknown"),
        ("", "OverSubscribe=FORCE:2", "", "unknown"),
    ],
)
@pytest.mark.parametrize("private", ["jobs", "nodes"])
def test_hidden_jobs_settle_nothing_and_are_not_named(
    site, run, cluster, collect, main, other, line, verdict, private
):
    site(main=main, other=other, has="gpu:h100:4(S:0-1),shard:h100:16")
    job = run(0, 7)
    collect()
    answer = privately(cluster, line, private, "jobs")
    assert answer.verdict == (verdict if private == "jobs" else "unknown")
    assert not any(word in answer.explanation for word in ("bob", str(job.job_id)))


def test_a_hidden_jobs_cores_may_be_shared_before_a_visible_job_ends(
    site, slurm, run, hold, cluster, collect
):
    site(main="OverSubscribe=FORCE:2", other="OverSubscribe=FORCE:2")
    run(0, 15)
    slurm.add_node("n2", cpus=16, memory_mib=32000)
    hold("n2", user="ines", cpus=16, memory_mib=32000)
    collect()
    answer = privately(cluster, "-n16", "jobs")
    assert (answer.verdict, "may start at once" in answer.explanation) == ("unknown", True)


def test_cr_cpu_frees_the_idle_threads_of_a_jobs_cores_too(site, slurm, run, ask):
    site("SelectTypeParameters=CR_CPU_MEMORY")
    run(0, 3, placed={"cpus": 2})
    assert ask("--exclusive")["verdict"] == "later"


def test_max_cpus_per_node_leaves_idle_threads_out(site, slurm, ask):
    site("SelectTypeParameters=CR_CORE_MEMORY,CR_ONE_TASK_PER_CORE")
    slurm.add_partition("main", nodelist="n1", max_cpus_per_node=6)
    assert [ask(f"-n{n}")["verdict"] for n in (6, 7)] == ["now", "never"]


def test_max_mem_per_cpu_keeps_the_tasks_on_one_node(site, slurm, fit):
    site("MaxMemPerCPU=8000", version="26.05.5")
    slurm.add_node("n2", cpus=16)
    verdicts = [fit(f"-p main -n32 --mem={mib}")[0]["verdict"] for mib in (8000, 30000)]
    assert verdicts == ["now", "never"]


def test_memory_for_a_part_of_whole_sockets_is_not_known(site, ask):
    site("SelectTypeParameters=CR_SOCKET_MEMORY")
    assert ask("-n4 --ntasks-per-socket=2 --mem-per-cpu=7000")["verdict"] == "unknown"


def test_bound_gpus_with_only_their_default_cpus_may_be_kept_to_one_socket(site, ask):
    site("JobDefaults=DefCpuPerGPU=2", has="gpu:h100:4(S:0-1)")
    lines = (f"--gpus=4 --gres-flags=enforce-binding {cpus}" for cpus in ("", "--cpus-per-gpu=2"))
    assert [ask(line)["verdict"] for line in lines] == ["unknown", "now"]


def test_the_default_memory_per_gpu_must_be_free_whatever_mem_says(site, run, ask):
    site("JobDefaults=DefMemPerGPU=10000", has="gpu:h100:4")
    assert ask("--gres=gpu:3 --mem=1G")["fits_now"]
    assert ask("--gres=gpu:4 --mem=1G")["is_refused"]
    assert ask("--gres=gpu:1 --mem=1G --exclusive")["is_refused"]
    run(0, 1, memory_mib=13000)
    assert "unless the job has --mem-per-gpu" in said(ask("--gres=gpu:2 --mem=1G"))
    assert ask("--gres=gpu:2 --mem-per-gpu=1G")["fits_now"]


@pytest.mark.parametrize(("total_mib", "words"), [(25_000, "24 GiB"), (2000, "9.8 GiB")])
def test_a_waiting_jobs_mem_is_told_from_the_default_per_gpu(
    site, run, slurm, why, total_mib, words
):
    site("JobDefaults=DefMemPerGPU=10000", has="gpu:h100:4")
    run(0, 1, memory_mib=30000)
    shape = ShapeRecord(max_nodes=1, gpus=1, memory_mib=10000, memory_per="gpu")
    fields = {"gpus": 1, "cpus": 2, "memory_mib": total_mib, "qos": "normal", "priority": 1}
    job = slurm.add_job(reason="Resources", shape=shape, **fields)
    assert f"It needs {words} on one node" in why(job)["explanation"]


def test_max_cpus_per_node_is_named_when_running_jobs_use_it_up(site, run, slurm, ask):
    site()
    slurm.all_partitions["main"] = replace(slurm.all_partitions["main"], max_cpus_per_node=8)
    run(0, 5)
    assert "may use only 8 CPUs of a node" in said(ask("-c4"))


def test_a_job_that_needs_a_future_node_is_queued(site, slurm, ask):
    site()
    slurm.all_partitions["main"] = replace(slurm.all_partitions["main"], nodelist="n[1-2]")
    assert (ask("-N2")["verdict"], ask("-N2")["is_refused"]) == ("never", False)


@pytest.mark.parametrize(("version", "verdict"), [("24.11.5", "unknown"), ("26.05.5", "now")])
def test_a_job_that_asked_in_vain_to_share_may_keep_others_off(site, run, ask, version, verdict):
    site(other="OverSubscribe=YES:2", version=version)
    run(0, 1, placed={"oversubscribe": True})
    assert ask("-c2")["verdict"] == verdict
