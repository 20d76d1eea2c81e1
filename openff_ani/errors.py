"""The error for systems that a model cannot describe."""


class UnsupportedSystemError(ValueError):
    """A system lies outside the model's domain. The message names the atom and the cause."""
