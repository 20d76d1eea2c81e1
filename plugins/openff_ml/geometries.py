"""Reads quantum-chemical geometries, conformers and torsion scans from SDF."""

import itertools
import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.geometry import Floats
from openff_ml.errors import InputError
from openff_ml.readers import Record, read_records

MAX_ATOMS = 200
_FIELD = re.compile(r"^>.*<(.+)>.*\n\s*(.*\S)", re.MULTILINE)


class Entry(NamedTuple):
    """One molecule's geometries.

    Attributes:
        where: The file and the record of its first, for messages.
        name: Its ``scan_id`` or ``mol_id``, or else its title.
        molecule: With explicit hydrogens.
        coordinates: ``(n_conformers, n_atoms, 3)`` in Å.
        energies: ``(n_conformers,)`` in kcal/mol; NaN where the file has none.
        dihedral: The four atoms that a scan held, and otherwise none.
    """

    where: str
    name: str
    molecule: Chem.Mol
    coordinates: Floats
    energies: Floats
    dihedral: tuple[int, ...]


def read_entries(paths: Sequence[Path]) -> tuple[list[Entry], list[str]]:
    """Returns the entries of some files, and a message for each file or entry that is left out.

    Records with the same ``scan_id`` or ``mol_id`` make one entry. They may have an
    ``energy_kcal_mol``, which a scan needs, as it does a ``dihedral`` of 0-based atoms. Those whose
    ``connectivity_ok`` is 0 are skipped.
    """
    entries, errors = [], []
    for path in paths:
        groups: dict[object, list[tuple[Record, dict[str, str]]]] = {}
        try:
            records = read_records(path)
        except InputError as error:
            errors.append(str(error))
            continue
        for record in records:
            fields = {name.lower(): value for name, value in _FIELD.findall(record.data_fields())}
            if fields.get("connectivity_ok") != "0":
                key = fields.get("scan_id") or fields.get("mol_id") or record.where
                groups.setdefault(key, []).append((record, fields))
        for group in groups.values():
            try:
                entries.append(_to_entry(group))
            except InputError as error:
                errors.append(str(error))
    return entries, errors


def _to_entry(group: Sequence[tuple[Record, dict[str, str]]]) -> Entry:
    (first, tags), coordinates, energies = group[0], [], []
    record = first
    try:
        molecule = first.molecule(MAX_ATOMS)
        dihedral = _read_dihedral(molecule, tags)
        if float(tags.get("net_charge", charge := Chem.GetFormalCharge(molecule))) != charge:
            raise InputError(f"its formal charges sum to {charge:+d}, and not to its net_charge.")
        for record, fields in group:
            coordinates.append(_read_positions(molecule, record))
            energies.append(float(fields.get("energy_kcal_mol", "nan")))
            if dihedral and not math.isfinite(energies[-1]):
                raise InputError("a point of a scan needs an energy_kcal_mol.")
    except ValueError as error:
        raise InputError(f"{record.where}: {error}") from None
    name = tags.get("scan_id") or tags.get("mol_id") or first.name
    return Entry(first.where, name, molecule, np.array(coordinates), np.array(energies), dihedral)


def _read_positions(molecule: Chem.Mol, record: Record) -> Floats:
    own = record.parser(record.text)
    if not own.GetNumConformers() or own.GetNumAtoms() < molecule.GetNumAtoms():
        raise InputError("it needs coordinates for all its atoms, hydrogens included.")
    with rdBase.BlockLogs():
        is_same = _skeleton(own) == _skeleton(molecule)
    if not is_same:
        raise InputError("its atoms and bonds differ from those of the first record of its id.")
    return np.asarray(own.GetConformer().GetPositions())


def _skeleton(molecule: Chem.Mol) -> tuple[bytes, list[int]]:
    numbers = [molecule.GetAtomWithIdx(i).GetAtomicNum() for i in range(molecule.GetNumAtoms())]
    return Chem.GetAdjacencyMatrix(molecule).tobytes(), numbers


def _read_dihedral(molecule: Chem.Mol, fields: dict[str, str]) -> tuple[int, ...]:
    if "scan_id" not in fields and "dihedral" not in fields:
        return ()
    atoms = tuple(map(int, re.findall(r"\d+", fields.get("dihedral", ""))))
    is_path = max(atoms, default=0) < molecule.GetNumAtoms() and all(
        molecule.GetBondBetweenAtoms(*pair) for pair in itertools.pairwise(atoms)
    )
    if "scan_id" not in fields or len(set(atoms)) != 4 or len(atoms) != 4 or not is_path:
        raise InputError("a scan needs a scan_id, and a dihedral of four bonded atoms from 0.")
    return atoms


def skeleton_key(molecule: Chem.Mol) -> str:
    """Returns the first block of the InChIKey, which protomers and stereoisomers share."""
    with rdBase.BlockLogs():
        return str(Chem.MolToInchiKey(molecule)[:14])


def is_held_out(key: str, share: float) -> bool:
    """Says the same of a key in every run, and yes for a share of all keys."""
    return zlib.crc32(key.encode()) < share * 2**32
