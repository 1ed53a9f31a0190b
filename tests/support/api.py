"""A program with a token."""

from django.test import Client

from portal.logins.tokens import TokenForm


def token_of(user, scope="write", days=30):
    form = TokenForm(user, {"name": "a test", "scope": scope, "days": days})
    assert form.is_valid(), form.errors
    return form.save(user)


class Api:
    def __init__(self, user, scope="write"):
        self.secret = token_of(user, scope)
        headers = {"Authorization": f"Bearer {self.secret}"}
        self.client = Client(enforce_csrf_checks=True, headers=headers)

    def get(self, path, status=200, **query):
        return self._read(self.client.get(f"/api/v1{path}", query or None), status)

    def items(self, path, **query):
        return self.get(path, **query)["items"]

    def post(self, path, status, body=None, **headers):
        response = self.client.post(f"/api/v1{path}", body, "application/json", headers=headers)
        return self._read(response, status)

    def _read(self, response, status):
        assert response.status_code == status, response.content
        return response.json()
