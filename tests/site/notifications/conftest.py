from tests.support.notifying import chat, inbox, mail, subscribe  # noqa: F401
