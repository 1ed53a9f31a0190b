"""Only its owner changes or signals a job."""

import pytest


@pytest.mark.parametrize("verb", ["change", "signal"])
def test_only_the_owner_is_let_through(slurm, as_, verb):
    slurm.add_node("n1")
    for job_id, user in ((1, "bob"), (2, "sam")):
        slurm.add_job(job_id=job_id, user=user, on="n1" if verb == "signal" else None)
    url, typed = f"/clusters/alpha/jobs/1/{verb}/", {"QOS": "a", "signal": "INT", "reach": "full"}
    bob, dana = as_("bob"), as_("dana")
    for other in (as_("alice"), dana):
        assert (other.get(url).status_code, other.send(url, **typed).status_code) == (404, 404)
    assert as_("sam").send(url.replace("/1/", "/2/"), **typed).status_code == 403
    dana.send(f"/admin/people/{bob.user.pk}/view-as/")
    assert dana.visit(url).all("main button") == []
    assert (dana.send(url, **typed).status_code, slurm.acted) == (403, [])
    bob.send(url, **typed)
    assert (len(slurm.acted), set(slurm.acted_as)) == (1, {("bob", "")})
