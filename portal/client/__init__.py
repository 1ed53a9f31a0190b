"""What `nodeglass submit` is made from. It is a client of the API like any other. No Django."""


class ClientError(Exception):
    """The message is for the person who ran the command."""
