"""The potentials that scans and labels can come from, by name. Finding one imports no torch."""

import functools
import os
import pkgutil
from dataclasses import dataclass
from pathlib import Path

from openff_ani.catalogue import checksum, shipped_models
from openff_ani.potential import Potential
from openff_ml.errors import InputError
from openff_ml.programs import PM7, QCEngine, find_program

_SHORTHANDS = {
    "xtb": "xtb/gfn2-xtb",
    "psi4": "psi4/b3lyp-d3bj/dzvp",  # the level that Sage was fitted to
    "wb97x-d": "psi4/wb97x-d/6-31g*",  # that of the Schrödinger-ANI paper
}
_DESCRIPTIONS = {
    "aimnet2": "Model-labelled by AIMNet2 (Anstine, Zubatyuk and Isayev; wB97M-D3; MIT licence).",
    "pm7": "PM7 from MOPAC.",
}


@dataclass(frozen=True)
class Reference:
    """Names a potential, for any process to load.

    Attributes:
        kind: ``ani``, ``aimnet2``, ``pm7``, ``qcengine`` or ``factory``.
        name: Which one of its kind.
        checksum: That of an ANI model's files, which keeps its results from another's.
    """

    kind: str
    name: str
    checksum: str = ""

    @classmethod
    def find(cls, name: str) -> "Reference":
        """Looks up a name, or raises `InputError`.

        Args:
            name: An ANI model's name or path, ``aimnet2``, ``pm7``, ``xtb``, ``psi4``, ``wb97x-d``,
                ``PROGRAM/METHOD[/BASIS]`` for QCEngine, or ``module:factory`` for a function that
                makes any other `Potential`.
        """
        lower = name.lower()
        if lower in _DESCRIPTIONS:
            return cls(lower, lower)
        if lower in _SHORTHANDS:
            return cls("qcengine", _SHORTHANDS[lower])
        if lower in shipped_models():
            return cls("ani", lower, checksum(lower))
        if os.path.exists(name):
            try:
                # Workers outlive a change of the working folder.
                return cls("ani", os.path.abspath(name), checksum(name))
            except OSError as error:
                raise InputError(str(error)) from None
        if ":" in name:
            return cls("factory", name)
        if name.count("/") in (1, 2) and find_program(lower):
            return cls("qcengine", lower)
        known = ", ".join([*shipped_models(), *_DESCRIPTIONS, *_SHORTHANDS])
        raise InputError(
            f"{name} is not a reference. Give one of {known}, the path of an ANI model, or "
            "PROGRAM/METHOD/BASIS for a QCEngine program."
        )

    @property
    def is_general(self) -> bool:
        """Whether it covers ions, bromine and iodine."""
        return self.kind not in ("ani", "factory")

    @property
    def description(self) -> str:
        """Says for a model card where labels came from."""
        label = Path(self.name).name if self.kind == "ani" else self.name
        return _DESCRIPTIONS.get(self.kind, f"Labelled by {label}.")

    def load(self, charge: int = 0, device: str | None = None) -> Potential:
        """Returns the potential, which a process keeps. Only a general one takes the net charge."""
        return _load(self, charge if self.is_general else 0, device)


@functools.lru_cache(maxsize=4)
def _load(reference: Reference, charge: int, device: str | None) -> Potential:
    if reference.kind == "pm7":
        return PM7(charge)
    if reference.kind == "qcengine":
        return (find_program(reference.name) or QCEngine)(reference.name, charge)
    if reference.kind == "aimnet2":
        from openff_ani.aimnet2 import AIMNet2

        return AIMNet2(charge, device)
    try:
        if reference.kind == "factory":
            return pkgutil.resolve_name(reference.name)()
        from openff_ani.model import load

        return load(reference.name, device)
    except (ValueError, AttributeError) as error:
        raise InputError(f"{reference.name}: this reference cannot be loaded: {error}") from None
