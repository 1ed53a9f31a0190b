"""This module says which channels a person may use, and sends a message by e-mail or webhook."""

import contextlib
import html
import re
import smtplib
import ssl
from collections.abc import Sequence

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend

from portal.models import Subscription, User
from portal.models.notices import MAIL, WEBHOOK

TIMEOUT_S = 15

Line = tuple[str, str]  # a text, and its link if it has one


class NotSent(Exception):
    def __init__(self, message: str, *, is_temporary: bool = True) -> None:
        super().__init__(message)
        self.is_temporary = is_temporary


class MayHaveArrived(Exception):
    pass


def offered(person: User) -> dict[str, str]:
    """Returns the labels of the channels that the person may use, by channel."""
    hooks = settings.CHANNELS.webhooks.items()
    return ({MAIL: "E-mail"} if settings.CHANNELS.mail else {}) | {
        WEBHOOK + name: hook.label
        for name, hook in hooks
        if person.sees_all or not hook.is_for_admins
    }


def destinations(subscription: Subscription) -> list[str]:
    chosen = [name for name in offered(subscription.owner) if name in subscription.channels]
    by_mail = [subscription.address] if MAIL in chosen and subscription.is_confirmed else []
    return [*by_mail, *(name for name in chosen if name != MAIL)]


def send(destination: str, whose: str, subject: str, lines: Sequence[Line]) -> None:
    if destination.startswith(WEBHOOK):
        _post(destination.removeprefix(WEBHOOK), whose, subject, lines)
    else:
        _mail(destination, subject, lines)


def _mail(address: str, subject: str, lines: Sequence[Line]) -> None:
    if not (mail := settings.CHANNELS.mail):
        raise NotSent("E-mail is no longer set up.", is_temporary=False)
    profile = f" {settings.SITE.url}/profile/notifications/" if settings.SITE.url else ""
    body = "\n\n".join("\n".join(filter(None, line)) for line in lines)
    body += f"\n\n-- \nChoose what Nodeglass tells you on your profile page.{profile}\n"
    subject = subject.replace("=?", "= ?")  # which a mail program would decode
    headers = {"Auto-Submitted": "auto-generated"}
    server = EmailBackend(
        *(mail.host, mail.port, mail.user, mail.password),
        use_tls=mail.scheme == "smtp+starttls",
        use_ssl=mail.scheme == "smtps",
        timeout=TIMEOUT_S,
    )
    message = EmailMessage(f"[Nodeglass] {subject}", body, mail.sender, [address], headers=headers)
    is_open = False
    try:
        is_open = bool(server.open())
        server.send_messages([message])
    except smtplib.SMTPRecipientsRefused as error:
        code, said = next(iter(error.recipients.values()))
        raise NotSent(_refusal(code, said), is_temporary=code < 500) from error
    except smtplib.SMTPResponseException as error:
        is_passing = error.smtp_code < 500 or not is_open
        raise NotSent(
            _refusal(error.smtp_code, error.smtp_error), is_temporary=is_passing
        ) from error
    except OSError as error:
        kind = MayHaveArrived if is_open else NotSent
        raise kind(f"The mail server {mail.host} failed: {error}") from error
    except ValueError as error:  # an address or a password that SMTP cannot carry
        raise NotSent("The message could not be encoded.", is_temporary=False) from error
    finally:
        with contextlib.suppress(OSError):
            server.close()


def _refusal(code: int, said: bytes | str) -> str:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return f"The mail server answered {code} {text[:200]}"


def _escape(text: str) -> str:
    """Escapes text so that a job's name cannot make a link or mention a whole chat channel."""
    signs = r"@|\](?=\()|:(?=//)|www(?=\.)"
    return re.sub(signs, "\\g<0>\N{ZERO WIDTH SPACE}", html.escape(text, quote=False), flags=re.I)


def _post(name: str, whose: str, subject: str, lines: Sequence[Line]) -> None:
    import httpx  # slow to load, and most instances have no webhook

    if not (hook := settings.CHANNELS.webhooks.get(name)):
        raise NotSent("That webhook is no longer set up.", is_temporary=False)
    heading = [_escape(subject)] if len(lines) > 1 else []
    text = "\n".join([*heading, *(f"{_escape(text)} {link}".strip() for text, link in lines)])
    message = {"text": f"For {_escape(whose)}: {text}" if whose else text, "mrkdwn": False}
    how = {"verify": ssl.create_default_context(), "trust_env": hook.url.startswith("https:")}
    try:
        with httpx.stream("POST", hook.url, json=message, timeout=TIMEOUT_S, **how) as response:  # type: ignore[arg-type]
            status = response.status_code
    except httpx.InvalidURL as error:
        raise NotSent(f"The URL of {hook.label} is not valid.", is_temporary=False) from error
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise NotSent(f"{hook.label} cannot be reached: {error}") from error
    except httpx.RequestError as error:
        raise MayHaveArrived(f"{hook.label} gave no answer: {type(error).__name__}") from error
    if status in (500, 504):
        raise MayHaveArrived(f"{hook.label} answered {status}.")
    if status >= 300:
        is_passing = status in (408, 429, 502, 503)
        raise NotSent(f"{hook.label} answered {status}.", is_temporary=is_passing)
