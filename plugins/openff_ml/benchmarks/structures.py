"""Compares a force field's torsion profiles and minimised conformers with quantum chemistry."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rdkit import Chem
from rdkit.Chem import TorsionFingerprints, rdMolAlign

from openff_ani.geometry import Floats
from openff_ani.minimise import Surface, minimise
from openff_ani.molecules import atomic_numbers, bond_indices
from openff_ml import __version__
from openff_ml.benchmarks.statistics import bootstrap
from openff_ml.benchmarks.surfaces import make_surface
from openff_ml.errors import InputError
from openff_ml.forcefields import load_force_field
from openff_ml.geometries import Entry, read_entries
from openff_ml.jobs import Runner, batches
from openff_ml.pages import render_page
from openff_ml.readers import Source, canonical_smiles, from_smiles, mapped_smiles
from openff_ml.relaxation import scan_tethers
from openff_ml.storage import Arrays, claim, json_text, write_results
from openff_ml.tables import as_text, csv_lines

FORMAT_VERSION = 1
DATA, TABLE, PAGE = "benchmark.json", "benchmark.csv", "benchmark.html"
MEASURES = {
    "torsions": {"rmse_kcal_mol": "RMSE of the profile, kcal/mol"},
    "conformers": {
        "dde_kcal_mol": "Mean |ΔΔE|, kcal/mol",
        "rmsd_angstrom": "Heavy-atom RMSD, Å",
        "tfd": "Torsion fingerprint deviation",
    },
}
_ENTRIES_A_JOB = 20
_TIGHT = {"tolerance": 1e-5, "max_steps": 400}  # a flat torsion drifts far for little energy

Structure = tuple[str, Floats, Floats, tuple[int, ...]]
"""A mapped SMILES, and the coordinates, energies and dihedral of an `Entry`."""


@dataclass(frozen=True)
class Score:
    """Scores some structures under a force field's XML, whose charge method is given."""

    force_field: str
    method: str
    structures: tuple[Structure, ...]
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the measures of each by its number, or else the cause of its failure."""
        results = {}
        for k, (smiles, *reference) in enumerate(self.structures):
            try:
                molecule = from_smiles(smiles)
                results[str(k)] = score(self.surface(molecule), molecule, *reference)
            except ValueError as error:
                results[str(k)] = np.array(str(error))
        return results

    def surface(self, molecule: Chem.Mol) -> Surface:
        """Returns the energy of one molecule."""
        return make_surface(self.force_field, self.method, molecule)


def score_entries(
    entries: Sequence[Entry],
    force_field: str,
    method: str,
    runner: Runner,
    job: type[Score] = Score,
) -> list[Floats]:
    """Returns what `Score` gives for each."""
    structures = [
        (mapped_smiles(e.molecule), e.coordinates, e.energies, e.dihedral) for e in entries
    ]
    jobs = [job(force_field, method, batch) for batch in batches(structures, _ENTRIES_A_JOB)]
    return [result[str(k)] for result in runner.run(jobs, "Relaxing") for k in range(len(result))]


def score(surface: Surface, molecule: Chem.Mol, *reference: Any) -> Floats:
    """Returns the `MEASURES` of a scan or of some conformers; NaN for any that is undefined."""
    (coordinates, energies, dihedral), numbers = reference, atomic_numbers(molecule)
    options: dict[str, Any] = (
        {"tethers": scan_tethers(numbers, dihedral), "tolerance": 1e-4} if dihedral else _TIGHT
    )
    minima = minimise(surface, coordinates, bond_indices(molecule), **options)
    gaps = minima.energies - energies
    if dihedral:
        return np.array([gaps.std()])
    heavy = Chem.RemoveAllHs(Chem.Mol(molecule, True))
    for positions in (*coordinates, *minima.coordinates):
        conformer = Chem.Conformer(heavy.GetNumAtoms())
        conformer.SetPositions(np.ascontiguousarray(positions[numbers > 1]))
        heavy.AddConformer(conformer, assignId=True)
    pairs = [(k, k + len(gaps)) for k in range(len(gaps))]
    rmsds = [
        rdMolAlign.GetBestRMS(heavy, heavy, after, before, maxMatches=1000)
        for before, after in pairs
    ]
    dde = (
        np.abs(gaps - gaps[energies.argmin()]).sum() / (len(gaps) - 1) if len(gaps) > 1 else np.nan
    )
    return np.array([dde, np.mean(rmsds), _fingerprint_deviation(heavy, pairs)])


def _fingerprint_deviation(molecule: Chem.Mol, pairs: Sequence[tuple[int, int]]) -> float:
    torsions = TorsionFingerprints.CalculateTorsionLists(molecule)
    if not any(torsions):
        return np.nan
    weights = TorsionFingerprints.CalculateTorsionWeights(molecule)
    angles = [
        TorsionFingerprints.CalculateTorsionAngles(molecule, *torsions, k)
        for k in range(2 * len(pairs))
    ]
    return float(
        np.mean([TorsionFingerprints.CalculateTFD(angles[a], angles[b], weights) for a, b in pairs])
    )


def benchmark_structures(
    kind: str,
    data: Iterable[Source],
    directory: str | os.PathLike[str],
    force_field: str,
    charge_method: str | None = None,
    *,
    sample: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> tuple[dict[str, Any], Path | None]:
    """Writes ``benchmark.csv``, ``benchmark.html`` and ``benchmark.json``.

    Args:
        kind: ``torsions`` or ``conformers``.
        data: SDF files: see `read_entries`.
        directory: The output folder.
        force_field: The name or path of a SMIRNOFF force field.
        charge_method: See `load_force_field`.
        sample: How many scans or molecules to draw at random; all by default.
        workers: The number of processes; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Whether to show progress on standard error.

    Returns:
        The contents of ``benchmark.json``, and where different, earlier results went.
    """
    (loaded, method), directory = load_force_field(force_field, charge_method), Path(directory)
    entries, errors = read_entries([Path(path) for path in data])
    if not (entries := [e for e in entries if bool(e.dihedral) == (kind == "torsions")]):
        raise InputError("\n".join([*errors[:20], f"The data hold no {kind}."]))
    entries = [
        entries[k] for k in sorted(np.random.default_rng(0).permutation(len(entries))[:sample])
    ]
    with claim(directory):
        runner = Runner(directory / "cache", workers, progress, scheduler)
        found = score_entries(entries, loaded.to_string(), method, runner)
        rows: list[dict[str, Any]] = []
        for entry, values in zip(entries, found, strict=True):
            if not values.ndim:
                errors.append(f"{entry.where}: {values}")
                continue
            numbers = [round(x, 4) if np.isfinite(x) else None for x in values.tolist()]
            head = {"name": entry.name, "smiles": canonical_smiles(entry.molecule)}
            rows.append(head | dict(zip(MEASURES[kind], numbers, strict=True)))
        if not rows:
            raise InputError("\n".join(errors[:20]))
        columns = {name: [r[name] for r in rows if r[name] is not None] for name in MEASURES[kind]}
        report = {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "description": f"{force_field} with {method} charges",
            "statistics": {
                name: bootstrap(np.mean, np.array(c)) for name, c in columns.items() if c
            },
            "molecules": rows,
            "errors": errors,
        }
        files = {
            DATA: json_text(report),
            TABLE: csv_lines(
                [rows[0], *((as_text(name), *rest) for name, *rest in map(dict.values, rows))]
            ),
            PAGE: render_page(
                "benchmarks/structures.html", report, titles=MEASURES[kind], columns=columns
            ),
        }
        return report, write_results(directory, files)
