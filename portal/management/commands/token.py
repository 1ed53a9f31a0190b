import getpass
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal.logins import link
from portal.logins.tokens import TokenForm
from portal.models import Token, User
from queues.management.base import NodeglassCommand


class Command(NodeglassCommand):
    help = "Make a token for the API or the metrics, and print it. The profile page revokes it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="what it is for")
        parser.add_argument("--user", metavar="WAY:NAME", help="on a site, whose it is")
        parser.add_argument("--scope", choices=Token.Scope.values, type=str.lower, default="read")
        parser.add_argument("--days", metavar="N", default="90", help="that it lasts; default 90")

    def handle(self, *, user: str | None, **typed: Any) -> None:
        self.prepare_database()
        form = TokenForm(self.owner(user), typed)
        for name, errors in form.errors.items():
            raise CommandError(f"{'NAME' if name == 'name' else f'--{name}'}: {errors[0]}")
        self.stdout.write(form.save(f"command line ({getpass.getuser()})"))

    def owner(self, login: str | None) -> User:
        if settings.PERSONAL and login:
            raise CommandError("Only a site has users. Leave out --user.")
        if settings.PERSONAL:
            return link.owner()
        if not login:
            raise CommandError("Say whose it is, like --user local:alice.")
        if found := User.objects.filter(username=login.strip().lower()).first():
            return found
        raise CommandError(f"There is no login {login!r}. Add it with `nodeglass user`.")
