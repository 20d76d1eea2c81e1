"""The potentials that can label conformers, by name."""

import functools
import json
import pkgutil
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rdkit import Chem

from openff_ani.aimnet2 import AIMNet2
from openff_ani.catalogue import checksum
from openff_ani.geometry import Floats
from openff_ani.model import load
from openff_ani.potential import Evaluation, Potential
from openff_gnncharges.training.esp import ANGSTROM_PER_BOHR, KCAL_PER_HARTREE
from openff_gnncharges.training.mopac import run_mopac
from openff_ml.errors import InputError


class PM7:
    """MOPAC's PM7, whose energies are heats of formation."""

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        results = [self.run("1SCF", numbers, x) for x in np.array(coordinates, ndmin=3)]
        return Evaluation.exact([e for _, e, _ in results], [f for _, _, f in results])

    def run(self, keywords: str, numbers: ArrayLike, x: Floats) -> tuple[Floats, float, Floats]:
        """Returns one conformer's final coordinates, energy and forces."""
        fields = ("ATOM_X_OPT", "HEAT_OF_FORMATION", "GRADIENTS")
        final, energy, gradient = run_mopac(
            f"PM7 GRADIENTS {keywords}", _symbols(numbers), x, *fields
        )
        return final.reshape(-1, 3), float(energy[0]), -gradient.reshape(-1, 3)


class Psi4:
    """wB97X-D/6-31G*, the level of the Schrödinger-ANI paper, from the ``psi4`` program."""

    def __init__(self) -> None:
        if not (program := shutil.which("psi4")):
            raise InputError(
                "wb97x-d needs psi4: conda install -c conda-forge psi4=1.10 libxc-c=7.0.0"
            )
        self._program = program

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        results = [self._run(numbers, x) for x in np.array(coordinates, dtype=float, ndmin=3)]
        energies = [result["properties"]["return_energy"] * KCAL_PER_HARTREE for result in results]
        gradients = np.array([np.reshape(result["return_result"], (-1, 3)) for result in results])
        return Evaluation.exact(energies, gradients * (-KCAL_PER_HARTREE / ANGSTROM_PER_BOHR))

    def _run(self, numbers: ArrayLike, coordinates: Floats) -> Any:
        molecule = {
            "symbols": _symbols(numbers),
            "geometry": (coordinates / ANGSTROM_PER_BOHR).ravel().tolist(),
            "fix_com": True,
            "fix_orientation": True,
            "fix_symmetry": "c1",
        }
        model = {"method": "wb97x-d", "basis": "6-31g*"}
        with tempfile.TemporaryDirectory() as folder:
            job = Path(folder, "job.json")
            job.write_text(json.dumps({"molecule": molecule, "driver": "gradient", "model": model}))
            command = [
                self._program,
                "--qcschema",
                "--scratch",
                folder,
                "--memory",
                "2GB",
                job.name,
            ]
            finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            result = json.loads(job.read_text())
        if "success" not in result:
            raise OSError(f"psi4 did not run: {finished.stderr[-500:]}")
        if not result["success"]:
            raise ValueError(f"psi4 failed: {result['error']['error_message'][-500:]}")
        return result


_NAMED = {
    "aimnet2": (
        AIMNet2,
        "Model-labelled by AIMNet2 (Anstine, Zubatyuk and Isayev; wB97M-D3; MIT licence).",
    ),
    "pm7": (PM7, "PM7 from MOPAC."),
    "wb97x-d": (Psi4, "wB97X-D/6-31G* from psi4."),
}


@functools.lru_cache(maxsize=1)
def load_reference(name: str, version: str) -> Potential:
    """Returns a potential, which a worker keeps until its `reference_version` changes.

    Args:
        name: ``aimnet2``, ``pm7``, ``wb97x-d``, an ANI model's name or path, or ``module:factory``
            for a function that makes any other `Potential`.
        version: The result of `reference_version`.
    """
    if name.lower() in _NAMED:
        return _NAMED[name.lower()][0]()
    try:
        return load(name) if version else pkgutil.resolve_name(name)()
    except (ValueError, AttributeError) as error:
        raise InputError(f"{name}: this reference cannot be loaded: {error}") from None


def reference_version(name: str) -> str:
    """Returns the checksum of an ANI model's files, or nothing for any other reference."""
    is_factory = ":" in name and not Path(name).exists()
    return "" if is_factory or name.lower() in _NAMED else checksum(name)


def describe_reference(name: str) -> str:
    """Says for a model card where labels came from."""
    return _NAMED[name.lower()][1] if name.lower() in _NAMED else f"Labelled by {Path(name).name}."


def _symbols(numbers: ArrayLike) -> list[str]:
    return [*map(Chem.GetPeriodicTable().GetElementSymbol, np.asarray(numbers).tolist())]
