"""`nodeglass submit` uses this client of the API, which needs no Django."""


class ClientError(Exception):
    """Its message is for the person who ran the command."""
