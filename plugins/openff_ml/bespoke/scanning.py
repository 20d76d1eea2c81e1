"""The job that scans one fragment with the reference."""

from dataclasses import dataclass

import numpy as np
from rdkit import rdBase

from openff_ani.scan import scan_torsion
from openff_ml import __version__
from openff_ml.bespoke.rotors import quartets_around
from openff_ml.errors import InputError
from openff_ml.readers import from_smiles
from openff_ml.storage import Arrays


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
