"""Scans one bond of a whole molecule, and compares a force field with the result."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rdkit import Chem

from openff_ani.molecules import atom_label
from openff_ani.scan import TorsionScan
from openff_ml.bespoke.page import render_page
from openff_ml.bespoke.pipeline import resolve
from openff_ml.bespoke.profiles import Baseline, relax_scans
from openff_ml.bespoke.report import describe_profiles
from openff_ml.bespoke.rotors import REMEDY, quartets_around
from openff_ml.bespoke.scanning import ScanFragment
from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError
from openff_ml.jobs import Runner
from openff_ml.readers import mapped_smiles, read_records
from openff_ml.storage import claim, write_results
from openff_ml.tables import csv_lines

TABLE, GEOMETRIES, PAGE = "scan.csv", "scan.sdf", "scan.html"
MAX_ATOMS = 200

_HEAVY_HALOGEN = Chem.MolFromSmarts("[Br,I]")
_COLUMNS = {
    "angles_deg": "angle_deg",
    "reference": "reference_kcal_mol",
    "spread": "spread_kcal_mol",
    "before": "force_field_kcal_mol",
    "left_out": "left_out",
}


def scan_bond(
    molecule: str | os.PathLike[str],
    atoms: Sequence[int],
    directory: str | os.PathLike[str],
    settings: Settings | None = None,
) -> tuple[TorsionScan, dict[str, Any]]:
    """Writes ``scan.csv``, ``scan.sdf`` and ``scan.html`` for one bond, without fragmenting.

    Args:
        molecule: A file with one molecule, or a SMILES.
        atoms: The 0-based indices of the bond's two atoms, or of a dihedral's four.
        directory: The output folder.
        settings: The reference, the force field to compare with it, and the number of points.

    Returns:
        The scan, and its comparison in the form that a bond has in ``report.json``.

    Raises:
        InputError: If the molecule, the atoms or the settings cannot be used.
    """
    record, *others = read_records(molecule)
    if others:
        raise InputError(f"{molecule}: it has {1 + len(others)} molecules, and a scan takes one.")
    settings, force_field, reference = resolve(settings or Settings())
    try:
        parsed = record.single_molecule(MAX_ATOMS)
        dihedral = _find_dihedral(parsed, atoms)
    except InputError as error:
        raise InputError(f"{record.where}: {error}") from None

    smiles, directory = mapped_smiles(parsed), Path(directory)
    with claim(directory):
        runner = Runner(directory / "cache", progress=False)
        job = ScanFragment(smiles, reference, settings.n_points, dihedral, threaded=True)
        (scan,) = runner.run([job], "")
        baselines, failures = relax_scans({smiles: scan}, force_field, settings, runner, dihedral)
        if failures:
            is_beyond = Chem.GetFormalCharge(parsed) or parsed.HasSubstructMatch(_HEAVY_HALOGEN)
            remedy = f" {REMEDY}" if is_beyond and not reference.is_general else ""
            raise InputError(f"{record.where}: {failures[smiles]}{remedy}")
        result = describe_profiles(baselines[smiles]) | {
            "label": "-".join(atom_label(parsed, i) for i in dihedral),
            "dihedral": list(dihedral),
            "atoms": list(dihedral[1:3]),
        }
        ligand = {
            "name": record.name,
            "mapped_smiles": smiles,
            "bonds": [result | {"status": "scanned"}],
        }
        files = {
            TABLE: _table(result["profiles"]),
            GEOMETRIES: _geometries(parsed, record.name, baselines[smiles]),
            PAGE: render_page({"ligand": ligand, "settings": settings}, PAGE),
        }
        write_results(directory, files)
    return TorsionScan(**scan), result


def _find_dihedral(molecule: Chem.Mol, atoms: Sequence[int]) -> tuple[int, ...]:
    atoms, n_atoms = [int(i) for i in atoms], molecule.GetNumAtoms()
    if len(atoms) not in (2, 4):
        raise InputError(f"give the 2 atoms of a bond or the 4 of a dihedral, not {len(atoms)}.")
    if absent := [i for i in atoms if i not in range(n_atoms)]:
        raise InputError(f"it has atoms 1 to {n_atoms}, and no atom {absent[0] + 1}.")
    for i, j in itertools.pairwise(atoms):
        if molecule.GetBondBetweenAtoms(i, j) is None:
            raise InputError(
                f"{atom_label(molecule, i)} is not bonded to {atom_label(molecule, j)}."
            )
    if len(atoms) == 4:
        return tuple(atoms)
    if not (quartets := quartets_around(molecule, *atoms)):
        raise InputError("no torsion turns about that bond, as one of its atoms has no other.")
    return quartets[0]


def _table(profiles: dict[str, list[Any]]) -> str:
    return csv_lines([_COLUMNS.values(), *zip(*(profiles[name] for name in _COLUMNS), strict=True)])


def _geometries(molecule: Chem.Mol, name: str, baseline: Baseline) -> str:
    """Writes a scan as `read_entries` reads one."""
    molecule, scan, records = Chem.Mol(molecule, True), TorsionScan(**baseline.scan), []
    molecule.SetProp("_Name", name)
    molecule.SetProp("scan_id", name)
    molecule.SetProp("dihedral", " ".join(map(str, baseline.job.dihedral)))
    molecule.AddConformer(Chem.Conformer(molecule.GetNumAtoms()))
    for angle, energy, coordinates, usable in zip(*scan[:3], baseline.usable, strict=True):
        molecule.GetConformer().SetPositions(coordinates)
        molecule.SetProp("angle_deg", f"{angle:g}")
        molecule.SetProp("energy_kcal_mol", f"{energy:.3f}")
        molecule.SetProp("connectivity_ok", str(int(usable)))
        records.append(Chem.SDWriter.GetText(molecule))
    return "".join(records)
