"""These tests cover where a form offers to run, and which points it refuses there."""


def test_the_demo_says_before_submitting_what_it_cannot_run(preview, settings):
    vars(settings.CLUSTERS["alpha"])["simulated"] = True
    assert preview("node-check").all("#submit")
    page = preview("stream")
    assert "runs only Node check. So this can only be previewed." in page.text("#preview")
    assert page.all("#script")
    assert not page.all("#submit")


def test_a_gpu_benchmark_starts_in_the_partition_with_the_most_gpus(slurm, collect, visit):
    slurm.add_node("c1")
    for name, gpus in (("few", 2), ("many", 8)):
        slurm.add_partition(name)
        slurm.add_node(f"{name}1", gpus=gpus, partitions=(name,))
    collect()
    chosen = "[name=partition] [selected]"
    assert visit("/benchmarks/nccl-tests/").all(chosen) == ["many"]
    assert visit("/benchmarks/node-check/").all(chosen) == ["main"]
