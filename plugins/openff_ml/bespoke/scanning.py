"""Scans fragments with the reference."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.scan import scan_torsion
from openff_ml import __version__
from openff_ml.bespoke.rotors import quartets_around
from openff_ml.jobs import Runner
from openff_ml.readers import from_smiles
from openff_ml.references import Reference
from openff_ml.storage import Arrays


def scan_fragments(
    smiles: Iterable[str], reference: Reference, n_points: int, runner: Runner
) -> dict[str, Arrays]:
    """Returns the result of `ScanFragment` for each distinct `Rotor.smiles`."""
    # The largest go first, so that the workers finish together.
    fragments = sorted(set(smiles), key=lambda text: (-len(text), text))
    jobs = [ScanFragment(text, reference, n_points) for text in fragments]
    return dict(zip(fragments, runner.run(jobs, "Scanning"), strict=True))


@dataclass(frozen=True)
class ScanFragment:
    """Scans a dihedral of a mapped SMILES: by default, the first around its first two atoms."""

    smiles: str
    reference: Reference
    n_points: int
    dihedral: tuple[int, ...] = ()
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the fields of a `TorsionScan`, or just an ``error``."""
        molecule = from_smiles(self.smiles)
        potential = self.reference.load(Chem.GetFormalCharge(molecule), "cpu")
        dihedral = self.dihedral or quartets_around(molecule, 0, 1)[0]
        try:
            with rdBase.BlockLogs():
                return scan_torsion(molecule, dihedral, potential, n_points=self.n_points)._asdict()
        except (ValueError, RuntimeError) as error:
            return {"error": np.array(str(error))}
