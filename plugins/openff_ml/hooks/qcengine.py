"""Makes ANI models a QCEngine program, ``openff-ani``, whose method is a model's name."""

import functools
from typing import Any

import numpy as np
import qcengine
from qcengine.exceptions import InputError
from qcengine.programs.model import ProgramHarness

from openff_ani.units import ANGSTROM_PER_BOHR, KCAL_PER_HARTREE
from openff_ml import __version__
from openff_ml.references import Reference

PROGRAM = "openff-ani"


class ANIHarness(ProgramHarness):
    """Gives the energies and gradients of neutral, closed-shell molecules."""

    def __init__(self) -> None:
        features = ("scratch", "thread_safe", "thread_parallel", "node_parallel", "managed_memory")
        super().__init__(name=PROGRAM, **dict.fromkeys(features, False))

    @staticmethod
    def found(raise_error: bool = False) -> bool:
        """Is true wherever this module is."""
        return True

    def get_version(self) -> str:
        """Returns this package's version."""
        return __version__

    def compute(self, job: Any, config: Any) -> Any:
        """Turns an ``AtomicInput`` into an ``AtomicResult``."""
        # QCEngine 0.50 moved to version 2 of QCSchema, which nests these.
        specification, molecule = getattr(job, "specification", job), job.molecule
        if specification.driver not in ("energy", "gradient"):
            raise InputError(f"{PROGRAM} computes only energies and gradients.")
        if (
            molecule.molecular_charge
            or molecule.molecular_multiplicity != 1
            or not all(molecule.real)
        ):
            raise InputError(f"{PROGRAM} covers only neutral singlets without ghost atoms.")
        try:
            potential = _find_model(specification.model.method).load(device="cpu")
            result = potential.evaluate(
                molecule.atomic_numbers, molecule.geometry * ANGSTROM_PER_BOHR
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        energy = float(result.energies[0]) / KCAL_PER_HARTREE
        gradient = np.asarray(result.forces[0]) * (-ANGSTROM_PER_BOHR / KCAL_PER_HARTREE)
        fields = {
            "molecule": molecule,
            "properties": {"return_energy": energy},
            "return_result": energy if specification.driver == "energy" else gradient,
            "provenance": {"creator": PROGRAM, "version": __version__, "routine": __name__},
            "success": True,
        }
        if specification is not job:
            from qcelemental.models.v2 import AtomicResult

            return AtomicResult(input_data=job, **fields)
        from qcelemental import models

        return models.AtomicResult(**job.dict(exclude={"schema_name"}) | fields)


def register() -> None:
    """Adds the program to QCEngine, unless it is there."""
    if PROGRAM not in qcengine.list_all_programs():
        qcengine.register_program(ANIHarness())


@functools.cache
def _find_model(method: str) -> Reference:
    if (reference := Reference.find(method)).kind != "ani":
        raise ValueError(f"{method} is not an ANI model.")
    return reference
