"""Makes torsion scans for a refit from plain molecules, with a reference such as ani8."""

import collections
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from openff.toolkit import ForceField

from openff_ml import __version__, mm
from openff_ml.bespoke.ligands import MAX_ATOMS
from openff_ml.bespoke.profiles import USABLE_SHARE, usable_points
from openff_ml.bespoke.rotors import Rotor, find_rotors, quartets_around
from openff_ml.bespoke.scanning import scan_fragments
from openff_ml.bespoke.settings import Settings
from openff_ml.forcefields import parse_force_field
from openff_ml.geometries import Entry, skeleton_key
from openff_ml.jobs import Runner, batches
from openff_ml.readers import Source, canonical_smiles, from_smiles, read_sources
from openff_ml.references import Reference
from openff_ml.refit.settings import ValenceSettings
from openff_ml.storage import Arrays

MAX_SCANNED = 100_000
_MOLECULES_A_JOB = 250


@dataclass(frozen=True)
class FindFragments:
    """Cuts the fragments of some SMILES, and labels their bonds by a force field's XML."""

    force_field: str
    is_general: bool
    molecules: tuple[str, ...]
    version: str = __version__

    def run(self) -> Arrays:
        """Returns each fragment's SMILES, skeleton and kind, and each molecule's fault if any."""
        rows, faults = [], [""] * len(self.molecules)
        for k, molecule in enumerate(map(from_smiles, self.molecules)):
            try:
                labels = mm.label(parse_force_field(self.force_field), molecule)["ProperTorsions"]
                for rotor in find_rotors(molecule, self.is_general).values():
                    if isinstance(rotor, Rotor):
                        kind = sorted({labels[min(q, q[::-1])].smirks for q in rotor.quartets})
                        key = skeleton_key(from_smiles(rotor.smiles))
                        rows.append((rotor.smiles, key, " ".join(kind)))
            except (ValueError, RuntimeError) as error:
                faults[k] = str(error)
        return {"fragments": np.array(rows, "S"), "faults": np.array(faults)}


def scan_molecules(
    sources: Sequence[Source],
    force_field: ForceField,
    settings: ValenceSettings,
    exclude: frozenset[str],
    runner: Runner,
) -> tuple[list[Entry], list[str]]:
    """Returns scans of the molecules' distinct fragments, and a message for each failure."""
    reference = Reference.find(settings.reference)
    kinds, errors = _find_fragments(sources, force_field.to_string(), reference, exclude, runner)
    chosen, entries = order_fragments(kinds)[: settings.max_scans or None], []
    for smiles, found in scan_fragments(chosen, reference, Settings.n_points, runner).items():
        where, molecule = f"the fragment {smiles}", from_smiles(smiles)
        if "error" in found:
            errors.append(f"{where}: {found['error']}")
        elif (usable := usable_points(found, Settings.max_spread)).mean() >= USABLE_SHARE:
            points = (found["coordinates"][usable], found["energies"][usable])
            dihedral = quartets_around(molecule, 0, 1)[0]
            entries.append(Entry(where, smiles, molecule, *points, dihedral))
    return entries, errors


def order_fragments(kinds: Mapping[str, str]) -> list[str]:
    """Orders mapped SMILES so that any first part has each kind by the root of its commonness."""

    def luck(smiles: str) -> int:
        # A random order, which leans toward the small fragments that are quick to scan.
        return zlib.crc32(smiles.encode()) * smiles.count("[") ** 2

    sizes, seen, places = collections.Counter(kinds.values()), collections.Counter[str](), {}
    for smiles in sorted(kinds, key=luck):
        seen[kinds[smiles]] += 1
        places[smiles] = seen[kinds[smiles]] / sizes[kinds[smiles]] ** 0.5
    return sorted(places, key=places.__getitem__)


def _find_fragments(
    sources: Sequence[Source],
    force_field: str,
    reference: Reference,
    exclude: frozenset[str],
    runner: Runner,
) -> tuple[dict[str, str], list[str]]:
    """Returns the kind of each fragment, which is the set of parameters around its bond."""
    (records, errors), places = read_sources(sources, MAX_SCANNED), {}
    for record in records:
        try:
            if skeleton_key(molecule := record.single_molecule(MAX_ATOMS)) not in exclude:
                places[canonical_smiles(molecule)] = record.where
        except ValueError as error:
            errors.append(f"{record.where}: {error}")
    parts = batches(list(places), _MOLECULES_A_JOB)
    jobs = [FindFragments(force_field, reference.is_general, part) for part in parts]
    results = runner.run(jobs, "Fragmenting")
    faults = (fault for result in results for fault in result["faults"])
    errors += [f"{where}: {f}" for where, f in zip(places.values(), faults, strict=True) if f]
    rows = (row for result in results for row in result["fragments"].astype(str).tolist())
    return {smiles: kind for smiles, key, kind in rows if key not in exclude}, errors
