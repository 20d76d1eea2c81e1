"""Changes frozen settings by the texts of ``--set``."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from openff_ml.errors import InputError


def apply_settings(assignments: Sequence[str], *defaults: Any) -> list[Any]:
    """Returns copies of some dataclasses, changed by ``NAME=VALUE`` texts."""
    results = list(defaults)
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        owners = [k for k, settings in enumerate(results) if name in vars(settings)]
        if not owners:
            known = ", ".join(sorted({field for settings in results for field in vars(settings)}))
            raise InputError(f"{name!r} is not a setting. The settings are {known}.")
        for k in owners:
            value = _parse(name, text, type(getattr(results[k], name)))
            try:
                results[k] = dataclasses.replace(results[k], **{name: value})
            except ValueError as error:
                raise InputError(str(error)) from None
    return results


def _parse(name: str, text: str, kind: type) -> Any:
    if kind not in (bool, int, float):
        return text
    try:
        value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        value = -1
    if not value >= 0:
        wanted = {bool: "true or false", int: "a whole number from 0", float: "a number from 0"}
        raise InputError(f"{name} must be {wanted[kind]}, not {text!r}.")
    return value
