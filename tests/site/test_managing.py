"""People and grants, which Django's admin edits under our own templates."""

from portal.models import User
from queues.models import Grant

GRANTS = "/admin/manage/queues/grant/"


def test_a_grant_is_entered_listed_and_deleted(as_, cluster):
    dana = as_("dana")
    grant = {"cluster": cluster.pk, "hours": 5000, "resource": "gres/gpu"}
    grant |= {"first_day": "2026-01-01", "last_day": "2026-12-31"}
    assert b"alpha has no account art" in dana.send(f"{GRANTS}add/", account="art", **grant).content
    listed = dana.visit(dana.send(f"{GRANTS}add/", account="ml", **grant).url)
    assert listed.column("Total", "#grant-table") == ["5,000 GPU-hours"]
    form = dana.visit(listed.link("#grant-table a"))
    assert form.attributes("input[type=date]", "value") == ["2026-01-01", "2026-12-31"]
    question = form.link("main a.danger")
    assert dana.visit(question).text("main h2") == "Delete this grant?"
    dana.send(question, post="yes")
    assert not Grant.objects.exists()


def test_an_admin_sets_a_password_from_the_list_of_people(as_):
    bob, dana = as_("bob").user, as_("dana")
    person = dana.visit(dana.visit("/admin/people/").link(f"#person-{bob.pk} th a"))
    form = person.link("main .buttons .end")
    fields = dana.visit(form).attributes("input[type=password]", "name")
    dana.send(form, **dict.fromkeys(fields, "a long new phrase"))
    assert User.objects.get(pk=bob.pk).check_password("a long new phrase")


def test_managing_pages_have_our_own_frame_and_none_of_djangos_files(as_):
    dana = as_("dana")
    for path in (GRANTS, f"{GRANTS}add/", dana.visit("/admin/people/").link("#add")):
        page = dana.visit(path)
        assert page.text("h1") == "Admin"
        assert b"/static/admin/" not in page.response.content


def test_support_staff_are_offered_nothing_to_manage(as_):
    assert not as_("sam").visit("/admin/people/").all("a[href*='/manage/']")
