"""Reads the public test sets, and scores torsion profiles."""

import argparse
import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ani.molecules import atomic_numbers
from openff_ani.training.molecules import ELEMENTS
from openff_ml.geometries import Entry, read_entries
from openff_ml.jobs import Runner


def read_charges(path: Path) -> list[dict[str, Any]]:
    """Reads a table of JSON lines."""
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def read_profiles(path: Path, *, covered: bool | None = True) -> list[Entry]:
    """Reads the entries that ani8 covers, or those that it does not, or with None all of them."""
    entries = [entry for entry in read_entries([path])[0] if len(entry.energies) > 1]
    return [entry for entry in entries if covered in (None, _is_covered(entry.molecule))]


def _is_covered(molecule: Chem.Mol) -> bool:
    return not Chem.GetFormalCharge(molecule) and set(atomic_numbers(molecule)) <= set(ELEMENTS)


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
