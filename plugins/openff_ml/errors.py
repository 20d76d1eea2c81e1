"""The error that commands report to their user without a traceback."""


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and the cause."""
