"""Scans fragments with the reference."""

import contextlib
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
from openff_ml.threads import one_torch_thread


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
    """Scans a dihedral of a mapped SMILES: by default, the first around its first two atoms.

    Unless ``threaded``, a network runs on one thread, so that a worker takes one core and its
    rounding does not depend on how many other workers there are.
    """

    smiles: str
    reference: Reference
    n_points: int
    dihedral: tuple[int, ...] = ()
    threaded: bool = False
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the fields of a `TorsionScan`, or just an ``error``."""
        molecule = from_smiles(self.smiles)
        potential = self.reference.load(Chem.GetFormalCharge(molecule), "cpu")
        dihedral = self.dihedral or quartets_around(molecule, 0, 1)[0]
        limit = contextlib.nullcontext() if self.threaded else one_torch_thread()
        try:
            with rdBase.BlockLogs(), limit:
                return scan_torsion(molecule, dihedral, potential, n_points=self.n_points)._asdict()
        except (ValueError, RuntimeError) as error:
            return {"error": np.array(str(error))}
