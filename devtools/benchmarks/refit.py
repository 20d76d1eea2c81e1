"""Measures sage-gnn against Sage 2.3.0, on the structures that both cover."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from datasets import run_one_of
from openff.toolkit import Molecule
from rdkit import Chem
from sage import SAGE_GNN, describe_ratio, load_sage

from openff_ani.geometry import Floats
from openff_ani.minimise import Surface
from openff_ml import mm
from openff_ml.benchmarks.structures import MEASURES, Score, score_entries
from openff_ml.forcefields import load_force_field
from openff_ml.geometries import Entry, read_entries
from openff_ml.jobs import Runner


@dataclass(frozen=True)
class ScoreSage(Score):
    """Scores under `load_sage`. Its force field and method only name the results."""

    def surface(self, molecule: Chem.Mol) -> Surface:
        """See `Score`."""
        sage, charge = load_sage()
        charges = charge(Molecule.from_rdkit(molecule, True, hydrogens_are_explicit=True))
        return mm.build_system(sage, molecule, mm.label(sage, molecule), charges).evaluate


def torsions(data: Path, runner: Runner) -> None:
    """Prints the errors of TorsionTest's profiles."""
    _compare("torsions", read_entries([data / "qm/torsiontest-half.sdf.gz"])[0], runner)


def conformers(data: Path, runner: Runner) -> None:
    """Prints the errors of the industry molecules' minimised conformers."""
    _compare("conformers", read_entries([data / "qm/industry-conformers.sdf.gz"])[0], runner)


def _compare(kind: str, entries: list[Entry], runner: Runner) -> None:
    def table(job: type[Score], force_field: str, method: str) -> Floats:
        results = score_entries(entries, force_field, method, runner, job)
        return np.array([x if x.ndim else np.full(len(MEASURES[kind]), np.nan) for x in results])

    theirs = table(ScoreSage, "Sage", "NAGL" if importlib.util.find_spec("openff.nagl") else "")
    force_field, method = load_force_field(SAGE_GNN, None)
    ours = table(Score, force_field.to_string(), method)
    is_ion = np.array([Chem.GetFormalCharge(entry.molecule) != 0 for entry in entries])
    print(f"Of {len(entries)}, Sage lacks {np.isnan(theirs).all(1).sum()},", end=" ")
    print(f"and sage-gnn {np.isnan(ours).all(1).sum()}.")
    for name, before, after in zip(MEASURES[kind], theirs.T, ours.T, strict=True):
        for group, is_in in (("all", True), ("ions", is_ion)):
            kept = np.isfinite(before + after) & is_in
            print(
                f"{name}, {group} ({kept.sum()}): {before[kept].mean():.4f} to",
                f"{after[kept].mean():.4f};",
                describe_ratio(before[kept], after[kept]),
            )


if __name__ == "__main__":
    run_one_of(__doc__, torsions, conformers)
