"""Labels molecules with HF/6-31G* potentials, and stores them compactly."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.minimise import minimise
from openff_ani.molecules import atomic_numbers, bond_indices
from openff_ani.scan import surface_of
from openff_gnncharges.training.conformers import elf_conformers, has_hydrogen_bond, keeps_bonds
from openff_gnncharges.training.esp import Esp, EspFit, Floats, design_matrix, fit_esp, make_grid
from openff_gnncharges.training.hartree_fock import compute_esp, compute_forces
from openff_ml.errors import InputError
from openff_ml.jobs import Runner
from openff_ml.storage import Arrays, load_arrays, save_arrays
from openff_ml.training.charge_labels import find_keys, label_key, with_hydrogens

_STEP = 1e-3  # Å; conformers are rounded before their potentials are computed
_TETHER = 1.0  # kcal/mol/Å²; keeps the cheaper minimisation in the ELF conformer's basin
_FIELDS = {"keys", "shapes", "coordinates", "charges", "floors"}


class EspLabel(NamedTuple):
    """The conformers of a molecule, and the ``best`` and ``floor`` of their `EspFit`."""

    conformers: Floats
    best: Floats
    floor: float

    def fit(self, numbers: Sequence[int]) -> EspFit:
        """Restores the rest of the fit, which depends on the geometry alone."""
        design = np.concatenate([design_matrix(x, make_grid(numbers, x)) for x in self.conformers])
        return EspFit(self.best, self.floor, design.T @ design / len(design), len(design))


@dataclass(frozen=True)
class LabelESP:
    """Computes the potentials of one molecule's ELF conformers."""

    smiles: str
    n_conformers: int
    geometry: str

    def run(self) -> Arrays:
        """Returns the fields of each `Esp` as ``K.FIELD``, leaving out discarded conformers."""
        molecule, found = with_hydrogens(self.smiles), []
        try:
            with rdBase.BlockLogs():
                starts = elf_conformers(molecule, self.n_conformers)
            for start, x in zip(starts, relax(molecule, starts, self.geometry), strict=True):
                if is_sound(molecule, start, x):
                    found.append(compute_esp(molecule, np.rint((x - x.mean(0)) / _STEP) * _STEP))
        except (ValueError, RuntimeError):  # no conformer, or no self-consistent field
            pass
        return {
            f"{k}.{name}": values
            for k, esp in enumerate(found)
            for name, values in esp._asdict().items()
        }


def relax(molecule: Chem.Mol, conformers: Floats, geometry: str) -> Floats:
    """Minimises MMFF conformers at a level of `GEOMETRIES`."""
    if geometry == "mmff":
        return conformers
    bonds = bond_indices(molecule)
    if geometry == "hf":
        surface = functools.partial(compute_forces, molecule)
        return minimise(surface, conformers, bonds, tolerance=0.01).coordinates
    from openff_ani.aimnet2 import AIMNet2

    cheap = surface_of(AIMNet2(Chem.GetFormalCharge(molecule)), atomic_numbers(molecule))
    return minimise(cheap, conformers, bonds, tethers=_TETHER, tolerance=0.01).coordinates


def is_sound(molecule: Chem.Mol, before: Floats, after: Floats) -> bool:
    """Whether a minimisation has neither changed a bond nor formed a hydrogen bond."""
    formed = has_hydrogen_bond(molecule, after) and not has_hydrogen_bond(molecule, before)
    return keeps_bonds(molecule, after) and not formed


def label_esps(
    smiles: Sequence[str], n_conformers: int, geometry: str, runner: Runner
) -> dict[str, list[Esp]]:
    """Returns the potentials of those molecules that keep at least one conformer."""
    results = runner.run([LabelESP(s, n_conformers, geometry) for s in smiles], "Potentials")
    return {
        text: [
            Esp(*(result[f"{k}.{name}"] for name in Esp._fields))
            for k in range(len(result) // len(Esp._fields))
        ]
        for text, result in zip(smiles, results, strict=True)
        if result
    }


def condense(esps: Sequence[Esp]) -> EspLabel:
    """Reduces potentials on our own grid to what is stored."""
    fit = fit_esp(esps)
    return EspLabel(np.array([esp.coordinates for esp in esps]), fit.best, fit.floor)


def write_esps(path: Path, labels: Mapping[str, EspLabel]) -> None:
    """Stores labels under their InChIKeys."""
    conformers, charges, floors = zip(*labels.values(), strict=True)
    steps = np.concatenate([np.rint(x.ravel() / _STEP) for x in conformers])
    arrays = {
        "keys": np.array([label_key(smiles) for smiles in labels], dtype=bytes),
        "shapes": np.array([x.shape[:2] for x in conformers], dtype=np.int16),
        "coordinates": steps.astype(np.int32),
        "charges": np.concatenate(charges).astype(np.float32),
        "floors": np.array(floors, dtype=np.float32),
    }
    save_arrays(path, arrays, compress=True)


def read_esps(path: Path, smiles: Sequence[str]) -> dict[str, EspLabel]:
    """Returns the stored labels of those of some molecules that a file has."""
    arrays = load_arrays(path)
    if not arrays or set(arrays) != _FIELDS:
        raise InputError(f"{path}: this is missing, cut off, or not an esp-labels.npz file.")
    shapes = arrays["shapes"].tolist()
    ends = list(
        itertools.accumulate(3 * n_conformers * n_atoms for n_conformers, n_atoms in shapes)
    )
    conformers = np.split(arrays["coordinates"] * _STEP, ends)
    charges = np.split(arrays["charges"].astype(np.float64), arrays["shapes"][:, 1].cumsum())
    return {
        text: EspLabel(conformers[k].reshape(*shapes[k], 3), charges[k], float(arrays["floors"][k]))
        for k, text in find_keys(arrays["keys"], smiles)
    }
