import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from portal.logins import people
from portal.models import User
from queues.management.base import NodeglassCommand
from queues.models import Role
from queues.people import audit


class Command(NodeglassCommand):
    help = "Add a person to a site, or change their role or password. This makes the first admin."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("login", metavar="WAY:NAME", help="like local:alice")
        parser.add_argument("--role", choices=Role.values, type=str.lower)
        parser.add_argument("--password", action="store_true", help="ask for a new one")

    def handle(self, *, login: str, role: str | None, password: bool, **_: Any) -> None:
        ways = settings.SITE.logins
        way, _colon, name = login.partition(":")
        if settings.PERSONAL:
            raise CommandError(
                f'Only a site has users. Set mode = "site" in {settings.CONFIG_FILE}.'
            )
        if (way := way.lower()) not in ways or not name:
            raise CommandError(
                f"Start with the way that they log in: {' or '.join(f'{w}:NAME' for w in ways)}."
            )
        if role and ways[way].decides_roles:
            raise CommandError(f"Roles of {way} follow its groups. Change those instead.")
        if password and ways[way].type != "local":
            raise CommandError(f"Passwords of {way} are not kept here.")
        try:
            username = people.username(way, name)
        except people.Refused as refusal:
            raise CommandError(str(refusal)) from refusal
        self.prepare_database()
        user = User.objects.filter(username=username).first()
        user = user or User(username=username, password=make_password(None))
        if password or (ways[way].type == "local" and not user.pk):
            user.set_password(self.new_password())
        user.role = role or user.role
        user.save()
        audit.note(f"command line ({getpass.getuser()})", "set up user", user, f"role: {user.role}")
        self.stdout.write(f"{user} can log in, as {user.role}.")

    def new_password(self) -> str:
        if not self.interactive:
            typed = sys.stdin.readline().rstrip("\r\n")
        elif (typed := getpass.getpass()) != getpass.getpass("Again: "):
            raise CommandError("The two differ. Nothing was changed.")
        try:
            validate_password(typed)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
        return typed
