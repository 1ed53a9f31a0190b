import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import transaction

from portal.config.site import Login
from portal.logins import lockouts, people, revoking, unix_users
from portal.models import User
from queues import formatting
from queues.access import audit
from queues.management.base import NodeglassCommand
from queues.models import Role


class Command(NodeglassCommand):
    help = "Add a person to a site, or change their login. This makes the first admin."
    user_errors = (people.Refused,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("login", metavar="WAY:NAME", help="like local:alice")
        parser.add_argument("--role", choices=Role.values, type=str.lower)
        parser.add_argument(
            "--password", action="store_true", help="ask for a new one; ends sessions and tokens"
        )
        either = parser.add_mutually_exclusive_group()
        either.add_argument(
            "--disable", action="store_true", help="refuse their login; ends sessions and tokens"
        )
        either.add_argument("--enable", action="store_true", help="let them log in again")
        parser.add_argument(
            "--unlock", action="store_true", help="lift a lockout after wrong passwords"
        )

    def handle(self, *, login: str, role: str | None, password: bool, **flags: Any) -> None:
        disable, enable, unlock = flags["disable"], flags["enable"], flags["unlock"]
        way = self.login_method(login)
        if role and way.decides_roles:
            raise CommandError(f"Roles of {way.name} follow its groups. Change those instead.")
        if password and way.type != "local":
            raise CommandError(f"Passwords of {way.name} are not kept here.")
        self.prepare_database()
        user = people.find(login)
        if user is None and (disable or enable or unlock):
            raise CommandError(f"There is no login {login.strip()}.")
        user = user or User(username=people.new_username(way, login), password=make_password(None))
        is_new, actor = not user.pk, self.actor
        typed = self.new_password() if password or (is_new and way.type == "local") else None
        with transaction.atomic():
            if not is_new:  # an admin may have disabled them while the password was typed
                user.refresh_from_db()
            was_active, ended = user.is_active, ""
            user.role, user.is_active = role or user.role, enable or (was_active and not disable)
            if typed:
                user.set_password(typed)
            user.save()
            unix_users.link(user)
            detail = f"role: {user.role}{'' if user.is_active else ', disabled'}"
            audit.note(actor, "set up user", user, detail)
            if was_active != user.is_active:
                ended = revoking.after_active_change(user, actor)
            if password and not is_new:
                said = revoking.after_password_reset(user, actor)
                ended = ended or said
            if unlock:
                lockouts.lift(user, actor)
        self.stdout.write(f"{self.status_text(user)} {ended}".strip())

    def login_method(self, login: str) -> Login:
        ways = settings.SITE.logins
        way, _colon, name = login.partition(":")
        if settings.PERSONAL:
            raise CommandError(
                f'Only a site has users. Set mode = "site" in {settings.CONFIG_FILE}.'
            )
        if (way := way.strip().lower()) not in ways or not name:
            raise CommandError(
                f"Start with the way that they log in: {' or '.join(f'{w}:NAME' for w in ways)}."
            )
        return ways[way]

    def status_text(self, user: User) -> str:
        if not user.is_active:
            return f"{user} is disabled. --enable lets them log in again, as {user.role}."
        if locked := lockouts.current(user.username).get(user.username):
            with self.use_local_time():
                until = formatting.clock(max(locked.values()))
            return (
                f"{user} is locked out from {', '.join(locked)} until {until}. --unlock lifts that."
            )
        return f"{user} can log in, as {user.role}."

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
