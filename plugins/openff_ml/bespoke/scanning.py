"""Scans fragments with the reference."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rdkit import rdBase

from openff_ani.catalogue import shipped_models
from openff_ani.scan import scan_torsion
from openff_ml import __version__
from openff_ml.bespoke.rotors import Rotor, quartets_around
from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError
from openff_ml.jobs import Runner
from openff_ml.readers import from_smiles
from openff_ml.storage import Arrays


def scan_fragments(
    rotors: Sequence[Rotor], settings: Settings, reference_checksum: str, runner: Runner
) -> dict[str, Arrays]:
    """Returns the result of `ScanFragment` for each distinct `Rotor.smiles`."""
    # Workers outlive a change of the working folder.
    reference = settings.reference
    reference = reference if reference in shipped_models() else os.path.abspath(reference)
    # The largest go first, so that the workers finish together.
    fragments = sorted({rotor.smiles for rotor in rotors}, key=lambda text: (-len(text), text))
    jobs = [
        ScanFragment(text, reference, reference_checksum, settings.n_points) for text in fragments
    ]
    return dict(zip(fragments, runner.run(jobs, "Scanning"), strict=True))


@dataclass(frozen=True)
class ScanFragment:
    """Scans the bond between the first two atoms of a mapped SMILES."""

    smiles: str
    reference: str
    reference_checksum: str
    n_points: int
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the fields of a `TorsionScan`, or just an ``error``."""
        # Only the workers need torch.
        from openff_ani.model import load_once

        try:
            model = load_once(self.reference, self.reference_checksum)
        except ValueError as error:
            raise InputError(str(error)) from None
        molecule = from_smiles(self.smiles)
        dihedral = quartets_around(molecule, 0, 1)[0]
        try:
            with rdBase.BlockLogs():
                return scan_torsion(molecule, dihedral, model, n_points=self.n_points)._asdict()
        except (ValueError, RuntimeError) as error:
            return {"error": np.array(str(error))}
