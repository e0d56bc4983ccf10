"""The error that ends a command with status 2."""


class CannotRun(Exception):
    """A command cannot do its work. The message is one line that says what to do."""
