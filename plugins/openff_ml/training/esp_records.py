"""Potentials as OpenFF Recharge's ``MoleculeESPRecord``s, one JSON object a line.

Recharge's own classes load only under pydantic 1, so training reads and writes the JSON directly.
"""

import enum
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rdkit import Chem

from openff_gnncharges.training.esp import KCAL_PER_HARTREE, Esp
from openff_ml.readers import from_smiles
from openff_ml.storage import write_files
from openff_ml.text_files import read_json_lines
from openff_ml.training.charge_labels import with_hydrogens

_ARRAYS = ("conformer", "grid_coordinates", "esp")
_SETTINGS = {"basis": "6-31g*", "method": "hf", "grid_settings": {"type": "msk", "density": 1.0}}


def write_esp_records(path: Path, esps: Mapping[str, Iterable[Esp]]) -> None:
    """Writes one record for each conformer of some curated molecules."""
    records = []
    for smiles, conformers in esps.items():
        molecule = with_hydrogens(smiles)
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(atom.GetIdx() + 1)
        shared = {"tagged_smiles": Chem.MolToSmiles(molecule), "esp_settings": _SETTINGS}
        for coordinates, grid, values in conformers:
            arrays = (coordinates, grid.round(5), (values[:, None] / KCAL_PER_HARTREE).round(8))
            records.append(
                shared | dict(zip(_ARRAYS, arrays, strict=True)) | {"electric_field": None}
            )
    _write(path, records)


def from_recharge(path: Path, records: Iterable[Any]) -> None:
    """Writes ``MoleculeESPRecord``s to a file that training can read."""
    _write(path, (record.dict() for record in records))


def to_recharge(path: Path) -> list[Any]:
    """Reads a file as ``MoleculeESPRecord``s."""
    from openff.recharge.esp.storage import MoleculeESPRecord

    def parse(fields: dict[str, Any]) -> Any:
        names = (name for name in (*_ARRAYS, "electric_field") if fields[name] is not None)
        return MoleculeESPRecord(**fields | {name: np.array(fields[name]) for name in names})

    return read_json_lines(path, parse)


def _write(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    def plain(value: Any) -> Any:
        return value.value if isinstance(value, enum.Enum) else value.tolist()

    lines = (f"{json.dumps(record, default=plain)}\n" for record in records)
    write_files({path: "".join(lines).encode()})


def read_esp_records(path: Path) -> list[tuple[Chem.Mol, list[Esp]]]:
    """Returns each molecule with its conformers. Bad records are named and skipped."""
    found: dict[str, tuple[Chem.Mol, list[Esp]]] = {}
    for smiles, molecule, esp in read_json_lines(path, _parse):
        found.setdefault(smiles, (molecule, []))[1].append(esp)
    return list(found.values())


def _parse(record: Mapping[str, str]) -> tuple[str, Chem.Mol, Esp]:
    molecule = from_smiles(record["tagged_smiles"])
    coordinates, grid, values = (np.array(record[name], dtype=float) for name in _ARRAYS)
    if coordinates.shape != (molecule.GetNumAtoms(), 3) or grid.shape != (values.size, 3):
        raise ValueError("it needs a position for each atom, and a value for each grid point")
    if not all(np.isfinite(array).all() for array in (coordinates, grid, values)):
        raise ValueError("it has a value that is not a finite number")
    if values.size < len(coordinates):
        raise ValueError("it needs at least as many grid points as atoms")
    esp = Esp(coordinates, grid, values.ravel() * KCAL_PER_HARTREE)
    return record["tagged_smiles"], molecule, esp
