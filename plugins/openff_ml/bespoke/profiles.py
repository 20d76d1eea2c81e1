"""Relaxes scans under a force field, and finds the torsions that it gets wrong."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from openff.toolkit import ForceField

from openff_ani.geometry import Floats
from openff_ani.molecules import atomic_numbers, bond_indices
from openff_ml import mm
from openff_ml.bespoke.rotors import quartets_around
from openff_ml.bespoke.settings import Settings
from openff_ml.forcefields import cover_with_charges
from openff_ml.jobs import Runner
from openff_ml.readers import from_smiles
from openff_ml.relaxation import Relax
from openff_ml.storage import Arrays

USABLE_SHARE = 2 / 3


class Baseline(NamedTuple):
    """A fragment's scan, and what the base force field makes of it.

    Attributes:
        job: What relaxes it, which holds the fragment's terms.
        charges: ``(n_atoms,)`` in e.
        scan: The fields of a `TorsionScan`.
        usable: Whether each point can be trusted.
        relaxed: The result of the job.
    """

    job: Relax
    charges: Floats
    scan: Arrays
    usable: NDArray[np.bool_]
    relaxed: Arrays

    @property
    def is_trusted(self) -> bool:
        """Whether enough of its points are usable."""
        return bool(self.usable.mean() >= USABLE_SHARE)

    @property
    def error(self) -> float:
        """The RMSE of the base force field."""
        return self.rmse(self.relaxed["energies"])

    def rmse(self, energies: Floats) -> float:
        """Returns a profile's error at the usable points."""
        return rmse(energies, self.scan["energies"], self.usable)

    def is_missing(self, tolerance: float) -> bool:
        """Whether the base force field's error is above both a tolerance and the reference's."""
        spread = np.sqrt(np.mean(self.scan["uncertainty"][self.usable] ** 2))
        return bool(self.error > max(tolerance, spread))


def relax_scans(
    scans: Mapping[str, Arrays],
    force_field: ForceField,
    settings: Settings,
    runner: Runner,
    dihedral: tuple[int, ...] = (),
) -> tuple[dict[str, Baseline], dict[str, str]]:
    """Returns the baseline of each result of `ScanFragment`, or else the cause of its failure."""
    jobs, charges, failures, method = {}, {}, {}, str(settings.charge_method)
    for smiles, scan in scans.items():
        try:
            if "error" in scan:
                raise ValueError(scan["error"])
            molecule = from_smiles(smiles)
            labels, charges[smiles] = cover_with_charges(force_field, molecule, method)
        except ValueError as error:
            failures[smiles] = str(error)
            continue
        jobs[smiles] = Relax(
            mm.build_system(force_field, molecule, labels, charges[smiles]),
            atomic_numbers(molecule),
            bond_indices(molecule),
            dihedral or quartets_around(molecule, 0, 1)[0],
            scan["coordinates"],
        )
    baselines = {}
    for smiles, relaxed in zip(jobs, runner.run(list(jobs.values()), "Comparing"), strict=True):
        scan = scans[smiles]
        usable = usable_points(scan, settings.max_spread)
        baselines[smiles] = Baseline(jobs[smiles], charges[smiles], scan, usable, relaxed)
    return baselines, failures


def usable_points(scan: Arrays, max_spread: float) -> NDArray[np.bool_]:
    """Says which points of a scan can be trusted."""
    return np.asarray(scan["converged"] & scan["intact"] & (scan["uncertainty"] <= max_spread))


def rmse(energies: Floats, reference: Floats, usable: NDArray[np.bool_]) -> float:
    """Returns the RMS difference of two profiles at the usable points, less its mean."""
    return float(np.std((energies - reference)[usable]))
