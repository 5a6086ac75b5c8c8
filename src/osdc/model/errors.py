"""The errors that a user sees as a message instead of a traceback."""


class OsdcError(Exception):
    """Something failed or was refused. The text says what, and what to do next."""
