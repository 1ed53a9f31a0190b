from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db.models import QuerySet
from django.utils import timezone

from portal.logins import link, people, revoking, tokens
from portal.models import Token, User
from queues.management.base import NodeglassCommand


class Command(NodeglassCommand):
    help = "Make a token for the API or the metrics and print it, or list or revoke tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("name", metavar="NAME", nargs="?", help="what a new one is for")
        what.add_argument("--list", action="store_true", help="everyone's, or those of --user")
        what.add_argument("--revoke", metavar="ID", help="the one that has this id in --list")
        what.add_argument("--revoke-all", action="store_true", help="all of one person's")
        parser.add_argument("--user", metavar="WAY:NAME", help="on a site, whose it is")
        parser.add_argument("--scope", choices=Token.Scope.values, type=str.lower, default="read")
        parser.add_argument("--days", metavar="N", default="90", help="that it lasts; default 90")

    def handle(
        self, *, user: str | None, revoke: str | None, revoke_all: bool, **typed: Any
    ) -> None:
        self.prepare_database()
        actor = self.actor
        if typed["list"]:
            self.write_list(self.tokens_of(user))
        elif revoke is not None:
            if not (token := tokens.find_by_id(self.tokens_of(user), revoke)):
                lacks = f"{user} has" if user else "There is"
                raise CommandError(f"{lacks} no token {revoke}. --list gives their ids.")
            revoking.revoke([token], actor)
            self.write(f"“{token}” of {token.owner} is revoked.")
        elif revoke_all:
            count = revoking.revoke(self.owner(user).tokens.all(), actor)
            self.stdout.write(f"{revoking.revoked_text(count)}.")
        else:
            self.stdout.write(self.make(self.owner(user), typed, actor))

    def make(self, owner: User, typed: dict[str, Any], actor: str) -> str:
        if not owner.is_active:
            raise CommandError(f"{owner} is disabled, so can have no token.")
        form = tokens.TokenForm(owner, typed)
        for name, errors in form.errors.items():
            raise CommandError(f"{'NAME' if name == 'name' else f'--{name}'}: {errors[0]}")
        return form.save(actor)

    def write_list(self, found: QuerySet[Token]) -> None:
        def day(at: datetime | None) -> str:
            return f"{timezone.localdate(at, settings.LOCAL_TIME_ZONE)}" if at else "never"

        self.write_table(
            ("ID", "OWNER", "SCOPE", "MADE", "USED", "EXPIRES", "NAME"),
            (
                (t.pk, t.owner, t.scope, *map(day, (t.created_at, t.used_at, t.expires_at)), t)
                for t in found.select_related("owner").order_by("owner__username", "pk")
            ),
        )

    def tokens_of(self, login: str | None) -> QuerySet[Token]:
        return self.owner(login).tokens.all() if login else Token.objects.all()

    def owner(self, login: str | None) -> User:
        if settings.PERSONAL and login:
            raise CommandError("Only a site has users. Leave out --user.")
        if settings.PERSONAL:
            return link.owner()
        if not login:
            raise CommandError("Say whose it is, like --user local:alice.")
        if found := people.find(login):
            return found
        raise CommandError(f"There is no login {login!r}. Add it with `nodeglass user`.")
