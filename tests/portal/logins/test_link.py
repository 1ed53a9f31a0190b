import pytest

from portal.logins import link

pytestmark = pytest.mark.django_db


def test_the_link_logs_in(client):
    assert client.get(link.url(8000).removeprefix("http://127.0.0.1:8000")).url == "/"
    assert client.get("/").status_code == 200


def test_a_pasted_link_logs_in_even_if_the_terminal_broke_it(client):
    pasted = link.url(8000)
    assert (
        client.post("/login/?next=/jobs/", {"token": f"{pasted[:50]}\n {pasted[50:]} "}).url
        == "/jobs/"
    )


@pytest.mark.parametrize("token", ["wrong", "größe", "token="])
def test_another_token_does_not(client, token):
    assert client.get("/login/", {"token": token}).status_code == 403
    assert client.get("/").status_code == 302


def test_logging_in_never_leads_to_another_site(client, settings):
    assert (
        client.get("/login/", {"token": settings.LOGIN_TOKEN, "next": "//example.org"}).url == "/"
    )


def test_a_new_token_ends_old_sessions(web, settings):
    settings.LOGIN_TOKEN = "x" * 40
    link.owner()
    assert web.get("/").status_code == 302


def test_a_page_of_another_site_cannot_reach_it_by_its_own_name(web):
    assert web.get("/", headers={"Host": "example.org"}).status_code == 400
