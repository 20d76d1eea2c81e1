"""Reads the public test sets, and scores torsion profiles."""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.geometry import Floats
from openff_ani.molecules import atomic_numbers
from openff_ani.training.molecules import ELEMENTS


class Profile(NamedTuple):
    """Quantum-chemical energies of one molecule's conformers; a scan also has a dihedral."""

    molecule: Chem.Mol
    dihedral: list[int]
    coordinates: Floats
    energies: Floats


def read_charges(path: Path) -> list[dict[str, Any]]:
    """Reads a table of JSON lines."""
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def read_profiles(path: Path, key: str = "scan_id") -> list[Profile]:
    """Reads those entries that are neutral, and hold only the elements of ani8."""
    groups = defaultdict(list)
    with gzip.open(path) as file, rdBase.BlockLogs():
        for entry in filter(None, Chem.ForwardSDMolSupplier(file, removeHs=False)):
            tags = entry.GetPropsAsDict()
            if tags.get("connectivity_ok", 1) and not tags.get("net_charge", 0):
                groups[tags[key]].append(entry)
    return [
        Profile(
            first,
            [int(i) for i in first.GetPropsAsDict().get("dihedral", "").split()],
            np.array([entry.GetConformer().GetPositions() for entry in (first, *others)]),
            np.array([entry.GetDoubleProp("energy_kcal_mol") for entry in (first, *others)]),
        )
        for first, *others in groups.values()
        if others
        and not Chem.GetFormalCharge(first)
        and set(atomic_numbers(first)) <= set(ELEMENTS)
    ]


def rotamer_rmse(energies: Floats, reference: Floats) -> float:
    """Eq. 5 of the Schrödinger-ANI paper: errors relative to the reference's lowest conformer."""
    errors = energies - reference
    errors -= errors[reference.argmin()]
    return float(np.sqrt((errors**2).sum() / (len(errors) - 1)))
