"""`nodeglass submit` uses this client of the API, which needs no Django."""


class ClientError(Exception):
    """A request failed. The message is written for the person who ran the command."""
