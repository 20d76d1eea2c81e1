"""The names of the charge methods."""

_NETWORKS = ("gnn-am1", "gnn-am1bcc", "gnn-resp")
ALIASES = {name: f"{name}-v1" for name in (*_NETWORKS, "gnn-am1+bcc", "gnn-am1bcc+bcc")}
VERSIONED = tuple(ALIASES.values())


def versioned_name(method: str) -> str:
    """Returns the name, such as ``gnn-am1bcc-v1``, whose charges never change.

    Raises:
        ValueError: If the method is not one of ours.
    """
    name = ALIASES.get(str(method).lower(), str(method).lower())
    if name not in VERSIONED:
        raise ValueError(f"{method!r} is not one of {', '.join([*ALIASES, *VERSIONED])}.")
    return name
