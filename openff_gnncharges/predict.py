"""Charges for many molecules at once."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.features import Features
from openff_gnncharges.graph import to_graph
from openff_gnncharges.methods import versioned_name
from openff_gnncharges.model import ChargeModel

if TYPE_CHECKING:
    from openff.toolkit import Molecule

Method = str | os.PathLike[str] | ChargeModel

_ATOMS_PER_PASS = 1000  # keeps a layer's activations in the cache


def load_method(method: Method) -> ChargeModel:
    """Returns the model of a method's name, or of a folder that training wrote."""
    if isinstance(method, ChargeModel):
        return method
    if isinstance(method, os.PathLike):
        return ChargeModel.read(Path(method))
    return _load_shipped(versioned_name(method))


@functools.cache
def _load_shipped(name: str) -> ChargeModel:
    return ChargeModel.read(Path(__file__).parent / "models" / name)


def charge_molecule(
    molecule: Molecule | Chem.Mol, method: str, *, repeatable: bool = False
) -> NDArray[np.float64]:
    """Returns one molecule's ``(n_atoms,)`` charges in e, or raises `UnsupportedMoleculeError`.

    Single precision's last bits depend on the processor and the number of threads. Charges that
    are written to a file or hashed should be ``repeatable``: in double precision, and rounded.
    """
    model = load_method(method)
    features = model.prepare(to_graph(molecule))
    if not repeatable:
        return model.predict([features])[0]
    return model.predict([features._replace(atoms=features.atoms.astype(np.float64))])[0].round(9)


def predict_charges(
    molecules: Iterable[Molecule | Chem.Mol],
    method: Method = "gnn-am1bcc",
) -> list[NDArray[np.float64]]:
    """Returns each molecule's ``(n_atoms,)`` charges in e, and leaves the molecules unchanged.

    Args:
        molecules: OpenFF molecules, or RDKit molecules with explicit hydrogens.
        method: A charge method's name, the `Path` of a trained model, or what `with_bccs` returns.

    Raises:
        UnsupportedMoleculeError: If any molecule is outside the model's domain. The others are
            still charged: the error's ``charges`` has them, with None for each refused one.
    """
    if isinstance(molecules, Chem.Mol) or hasattr(molecules, "n_atoms"):
        raise TypeError("predict_charges takes a list of molecules: pass [molecule].")
    model = load_method(method)
    charges: list[NDArray[np.float64]] = []
    refusals: dict[int, str] = {}
    waiting: list[Features] = []
    n_atoms = 0
    for index, molecule in enumerate(molecules):
        try:
            waiting.append(model.prepare(to_graph(molecule)))
        except UnsupportedMoleculeError as error:
            refusals[index] = f"molecule {index + 1}{_name_suffix(molecule)}: {error}"
            continue
        n_atoms += len(waiting[-1].atoms)
        if n_atoms >= _ATOMS_PER_PASS:
            charges += model.predict(waiting)
            waiting, n_atoms = [], 0
    if waiting:
        charges += model.predict(waiting)
    if refusals:
        done = iter(charges)
        partial = [
            None if i in refusals else next(done) for i in range(len(charges) + len(refusals))
        ]
        raise UnsupportedMoleculeError("\n".join(refusals.values()), partial)
    return charges


def _name_suffix(molecule: Molecule | Chem.Mol | None) -> str:
    """Returns a molecule's name in brackets for a message, or nothing if it has none."""
    if isinstance(molecule, Chem.Mol):
        name = molecule.GetProp("_Name") if molecule.HasProp("_Name") else ""
    else:
        name = getattr(molecule, "name", "")
    return f" ({name})" if name else ""
