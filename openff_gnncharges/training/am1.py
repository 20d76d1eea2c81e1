"""AM1 charges from MOPAC."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.training.conformers import elf_conformer

# GNORM=5 costs twice as much, and is no nearer to OpenEye's charges, whose geometry is restrained.
# ITRY gives up on the self-consistent fields of some polyions, which can oscillate for minutes.
_KEYWORDS = (
    "AM1 GNORM=10 CYCLES=150 ITRY=60 XYZ NOMM GEO-OK NOSYM THREADS=1 AUX(PRECISION=4,COMP,MOS=-99)"
)
_TIME_LIMIT_S = 20
_BONDED_BELOW = 1.3  # times the sum of covalent radii


def am1_charges(molecule: Chem.Mol, seed: int = 1) -> NDArray[np.float64]:
    """Returns the symmetrised AM1 charges of the optimised ELF conformer, ``(n_atoms,)`` in e.

    Args:
        molecule: A molecule with explicit hydrogens.
        seed: The seed of the conformer search.

    Raises:
        ValueError: If the calculation fails, or makes or breaks a bond.
    """
    charges, coordinates = _optimise(molecule, elf_conformer(molecule, seed))
    table = Chem.GetPeriodicTable()
    radii = np.array([table.GetRcovalent(atom.GetAtomicNum()) for atom in molecule.GetAtoms()])
    distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    is_close = distances < _BONDED_BELOW * (radii[:, None] + radii)
    steps = Chem.GetDistanceMatrix(molecule)
    # The diagonals of four-membered rings are as short as bonds, so 1-3 pairs are not judged.
    if not is_close[steps == 1].all() or is_close[steps > 2].any():
        raise ValueError("the AM1 optimisation changed the bonds")
    return symmetrise(molecule, charges)


def symmetrise(molecule: Chem.Mol, charges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Averages charges over atoms that differ only in how bond orders and charges were drawn."""
    skeleton = Chem.RWMol(molecule)
    for atom in skeleton.GetAtoms():
        atom.SetFormalCharge(0)
        atom.SetIsAromatic(False)
        atom.SetNoImplicit(True)
        atom.SetAtomMapNum(0)
    for bond in skeleton.GetBonds():
        bond.SetBondType(Chem.BondType.SINGLE)
        bond.SetIsAromatic(False)
    ranks = Chem.CanonicalRankAtoms(
        skeleton, breakTies=False, includeChirality=False, includeIsotopes=False
    )
    _, classes = np.unique(list(ranks), return_inverse=True)
    return np.asarray((np.bincount(classes, charges) / np.bincount(classes))[classes])


def _optimise(
    molecule: Chem.Mol, coordinates: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    program = shutil.which("mopac")
    if program is None:
        raise FileNotFoundError("AM1 labels need MOPAC: conda install -c conda-forge mopac")
    lines = [f"{_KEYWORDS} CHARGE={Chem.GetFormalCharge(molecule)}", "", ""]
    for atom, (x, y, z) in zip(molecule.GetAtoms(), coordinates, strict=True):
        lines.append(f"{atom.GetSymbol()} {x:.5f} 1 {y:.5f} 1 {z:.5f} 1")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.mop").write_text("\n".join(lines) + "\n")
        try:
            subprocess.run(
                [program, "job.mop"],
                cwd=folder,
                capture_output=True,
                timeout=_TIME_LIMIT_S,
                check=True,
            )
            output = Path(folder, "job.aux").read_text()
        except (subprocess.SubprocessError, FileNotFoundError) as error:
            raise ValueError(f"MOPAC failed: {error}") from error
    return _read_array(output, "ATOM_CHARGES"), _read_array(output, "ATOM_X_OPT").reshape(-1, 3)


def _read_array(output: str, name: str) -> NDArray[np.float64]:
    found = re.search(rf"^ {name}\S*=([-+.\d\s]+)$", output, re.MULTILINE)
    if found is None:
        raise ValueError("MOPAC did not converge")
    return np.array(found[1].split(), dtype=np.float64)
