"""Reads the public test sets, and scores torsion profiles."""

import argparse
import gzip
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.geometry import Floats
from openff_ani.molecules import atomic_numbers
from openff_ani.training.molecules import ELEMENTS
from openff_ml.jobs import Runner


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


def read_profiles(
    path: Path, key: str = "scan_id", *, covered: bool | None = True
) -> list[Profile]:
    """Reads the entries that ani8 covers, or those that it does not, or with None all of them."""
    groups = defaultdict(list)
    with gzip.open(path) as file, rdBase.BlockLogs():
        for entry in filter(None, Chem.ForwardSDMolSupplier(file, removeHs=False)):
            tags = entry.GetPropsAsDict()
            if tags.get("connectivity_ok", 1):
                groups[tags[key]].append(entry)
    return [
        Profile(
            first,
            [int(i) for i in first.GetPropsAsDict().get("dihedral", "").split()],
            np.array([entry.GetConformer().GetPositions() for entry in (first, *others)]),
            np.array([entry.GetDoubleProp("energy_kcal_mol") for entry in (first, *others)]),
        )
        for first, *others in groups.values()
        if others and covered in (None, _is_covered(first))
    ]


def _is_covered(entry: Chem.Mol) -> bool:
    is_ion = Chem.GetFormalCharge(entry) or entry.GetPropsAsDict().get("net_charge", 0)
    return not is_ion and set(atomic_numbers(entry)) <= set(ELEMENTS)


def rotamer_rmse(energies: Floats, reference: Floats) -> float:
    """Eq. 5 of the Schrödinger-ANI paper: errors relative to the reference's lowest conformer."""
    errors = energies - reference
    errors -= errors[reference.argmin()]
    return float(np.sqrt((errors**2).sum() / (len(errors) - 1)))


def run_one_of(summary: str, *benchmarks: Callable[[Path, Runner], None]) -> None:
    """Runs the benchmark that the command line names, with the data and where to work."""
    by_name = {function.__name__: function for function in benchmarks}
    parser = argparse.ArgumentParser(description=summary)
    parser.add_argument("benchmark", choices=by_name)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks"), metavar="DIR")
    parser.add_argument("--workers", type=int, metavar="N")
    options = parser.parse_args()
    by_name[options.benchmark](options.data, Runner(options.cache, options.workers))
