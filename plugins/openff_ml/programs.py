"""Quantum-chemistry programs as a `Potential`."""

import abc
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ani.potential import Evaluation
from openff_ani.units import ANGSTROM_PER_BOHR, KCAL_PER_HARTREE
from openff_gnncharges.mopac import run_mopac
from openff_ml.errors import InputError

# There is a process for each core, so each program gets one, and its share of memory in GiB.
_RESOURCES = {"ncores": 1, "memory": 2, "retries": 0}


@dataclass(frozen=True)
class PM7:
    """MOPAC's PM7, whose energies are heats of formation."""

    charge: int = 0

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        results = [self.run("1SCF", numbers, x) for x in np.array(coordinates, ndmin=3)]
        return Evaluation.exact([e for _, e, _ in results], [f for _, _, f in results])

    def run(self, keywords: str, numbers: ArrayLike, x: Floats) -> tuple[Floats, float, Floats]:
        """Returns one conformer's final coordinates, energy and forces."""
        fields = ("ATOM_X_OPT", "HEAT_OF_FORMATION", "GRADIENTS")
        final, energy, gradient = run_mopac(
            f"PM7 GRADIENTS CHARGE={self.charge} {keywords}", _symbols(numbers), x, *fields
        )
        return final.reshape(-1, 3), float(energy[0]), -gradient.reshape(-1, 3)


class Program(abc.ABC):
    """A program that takes QCSchema.

    Args:
        level: ``PROGRAM/METHOD`` or ``PROGRAM/METHOD/BASIS``.
        charge: The net charge of the molecules that it will be given.
    """

    def __init__(self, level: str, charge: int = 0) -> None:
        self.charge, self._level = charge, level
        self._program, *model = level.split("/")
        self._model = dict(zip(("method", "basis"), model, strict=False))
        if not self._is_installed():
            package = {"xtb": "xtb-python"}.get(self._program, self._program)
            raise InputError(f"{level} needs {package}, which is not installed.")

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        conformers = np.array(coordinates, dtype=float, ndmin=3)
        results = [self._run(self._job(numbers, x)) for x in conformers]
        energies = np.array([energy for energy, _ in results])
        gradients = np.array([np.reshape(gradient, (-1, 3)) for _, gradient in results])
        forces = gradients * (-KCAL_PER_HARTREE / ANGSTROM_PER_BOHR)
        return Evaluation.exact(energies * KCAL_PER_HARTREE, forces)

    def _job(self, numbers: ArrayLike, coordinates: Floats) -> dict[str, Any]:
        molecule = {
            "symbols": _symbols(numbers),
            "geometry": (coordinates / ANGSTROM_PER_BOHR).ravel().tolist(),
            "molecular_charge": self.charge,
            "molecular_multiplicity": 1,
            # Or a program may move the molecule, and give gradients in its own frame.
            "fix_com": True,
            "fix_orientation": True,
            "fix_symmetry": "c1",
        }
        return {"molecule": molecule, "driver": "gradient", "model": self._model}

    def _failure(self, message: str) -> ValueError:
        # The message is a traceback, and xtb's for a method that it lacks does not say so.
        ending = " ".join(" ".join(message.strip().splitlines()[-3:]).split())
        return ValueError(
            f"{self._level} failed. Check that {self._program} has that method, and for these "
            f"elements. It said: {ending}"
        )

    @abc.abstractmethod
    def _is_installed(self) -> bool: ...

    @abc.abstractmethod
    def _run(self, job: dict[str, Any]) -> tuple[float, ArrayLike]: ...


class QCEngine(Program):
    """Any program that QCEngine can run."""

    def _is_installed(self) -> bool:
        return bool(_import_qcengine().get_program(self._program, check=False).found())

    def _run(self, job: dict[str, Any]) -> tuple[float, ArrayLike]:
        keywords = {"verbosity": "muted"} if self._program == "xtb" else {}
        result = _import_qcengine().compute(
            job | {"keywords": keywords}, self._program, task_config=_RESOURCES, return_dict=False
        )
        if not result.success:
            raise self._failure(result.error.error_message)
        return result.properties.return_energy, result.return_result


class Psi4(Program):
    """Psi4 as a command. QCEngine would import it, though it needs an environment of its own."""

    def _is_installed(self) -> bool:
        return bool(shutil.which("psi4"))

    def _run(self, job: dict[str, Any]) -> tuple[float, ArrayLike]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.json")
            path.write_text(json.dumps(job))
            command = ["psi4", "--qcschema", "--scratch", folder, "--memory", "2GB", path.name]
            finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            result = json.loads(path.read_text())
        if "success" not in result:
            raise OSError(f"psi4 did not run: {finished.stderr[-300:]}")
        if not result["success"]:
            raise self._failure(result["error"]["error_message"])
        return result["properties"]["return_energy"], result["return_result"]


def find_program(level: str) -> type[Program] | None:
    """Returns what runs a level of theory, if anything knows its program."""
    if (name := level.partition("/")[0]) == "psi4":
        return Psi4
    return QCEngine if name in _import_qcengine().list_all_programs() else None


def _import_qcengine() -> Any:
    try:
        import qcengine
    except ModuleNotFoundError:
        raise InputError(
            "This reference needs QCEngine: conda install -c conda-forge qcengine"
        ) from None
    return qcengine


def _symbols(numbers: ArrayLike) -> list[str]:
    return [*map(Chem.GetPeriodicTable().GetElementSymbol, np.asarray(numbers).tolist())]
