"""The names of the charge methods."""

VERSIONED = ("gnn-am1bcc-v1",)
ALIASES = {"gnn-am1bcc": "gnn-am1bcc-v1"}


def versioned_name(method: str) -> str:
    """Returns the name, such as ``gnn-am1bcc-v1``, whose charges never change.

    Raises:
        ValueError: If the method is not one of ours.
    """
    name = ALIASES.get(str(method).lower(), str(method).lower())
    if name not in VERSIONED:
        raise ValueError(f"{method!r} is not one of {', '.join([*ALIASES, *VERSIONED])}.")
    return name
