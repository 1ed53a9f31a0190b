import pytest


@pytest.fixture(autouse=True)
def _things(slurm, collect):
    slurm.add_node("gpu1")
    slurm.add_node("gpu10")
    slurm.add_partition("gpu")
    slurm.add_job(job_id=12, name="tokenize", user="bob")
    slurm.add_task(20, 3, job_id=23)
    slurm.add_task(20, "[4-9]", job_id=20)
    collect()


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" 12 ", "/clusters/alpha/jobs/12/"),
        ("20_3", "/clusters/alpha/jobs/23/"),
        ("20_5", "/clusters/alpha/jobs/20/"),
        ("12.batch", "/clusters/alpha/jobs/12/"),
        ("gpu[1-4]", "/clusters/alpha/nodes/?nodes=gpu%5B1-4%5D"),
        ("20", "/jobs/?who=all&cluster=alpha&array=20"),
        ("GPU1", "/clusters/alpha/nodes/gpu1/"),
        ("gpu", "/clusters/alpha/partitions/gpu/"),
        ("bo", "/jobs/?who=all&user=bob"),
        ("alpha", "/clusters/alpha/"),
    ],
)
def test_it_jumps_to_the_one_thing_meant(web, typed, url):
    assert web.get("/search/", {"q": typed}).url == url


def test_otherwise_it_lists_what_matches(visit):
    assert visit("/search/?q=pu1").all(".hits a") == ["Node gpu1 on alpha", "Node gpu10 on alpha"]
    assert visit("/search/?q=token").all(".hits a")[0] == "Job 12 tokenize pending, bob, on alpha"


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("%25", "No job, node"),
        ("9" * 40, "No job, node"),
        ("x" * 201, "longer than 200"),
        ("%00", "Press"),
    ],
)
def test_it_says_when_there_is_nothing(visit, typed, said):
    assert said in visit(f"/search/?q={typed}").text()
