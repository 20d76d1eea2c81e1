"""Curates molecules and labels them with AM1 charges."""

import functools
import itertools
import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem, rdBase

from openff_gnncharges.training.am1 import am1_charges
from openff_gnncharges.training.curation import environments, protomers
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, batches
from openff_ml.storage import Arrays, load_arrays, save_arrays

_STEP = 1e-4  # e
_MOLECULES_PER_JOB = 50
_SIZE_SCALE = 25.0  # atoms; small molecules give more labels for their cost, so they come sooner
_RARE_BELOW = 4  # sightings of an atom environment


@dataclass(frozen=True)
class CurateMolecules:
    """Lists the protomers of some molecules, with their skeletons and atom environments."""

    smiles: tuple[str, ...]

    def run(self) -> Arrays:
        """Returns ``smiles``, ``skeletons``, ``sizes``, and ``counts`` of all ``environments``."""
        with rdBase.BlockLogs():
            forms = [form for smiles in self.smiles for form in protomers(smiles)]
            molecules = [Chem.MolFromSmiles(form) for form in forms]
            skeletons = [Chem.MolToInchiKey(molecule)[:14] for molecule in molecules]
        seen = [environments(molecule) for molecule in molecules]
        return {
            "smiles": np.array(forms, dtype=bytes),
            "skeletons": np.array(skeletons, dtype=bytes),
            "sizes": np.array([molecule.GetNumAtoms(onlyExplicit=False) for molecule in molecules]),
            "counts": np.array([len(hashes) for hashes in seen], dtype=np.int64),
            "environments": np.fromiter(itertools.chain.from_iterable(seen), np.int64),
        }


@dataclass(frozen=True)
class LabelAM1:
    """Runs MOPAC on some molecules."""

    smiles: tuple[str, ...]
    n_conformers: int

    def run(self) -> Arrays:
        """Returns the charges of each molecule under its position, leaving out the failures."""
        labels = {}
        with rdBase.BlockLogs():
            for index, smiles in enumerate(self.smiles):
                try:
                    labels[str(index)] = am1_charges(with_hydrogens(smiles), self.n_conformers)
                except (ValueError, RuntimeError):
                    continue
        return labels


def curate(smiles: Sequence[str], excluded: frozenset[str], runner: Runner) -> list[str]:
    """Orders protomers for labelling, so that any prefix is both broad and typical.

    Molecules with a rare atom environment alternate with a random sample of the others.

    Args:
        smiles: The molecules to choose from.
        excluded: The first InChIKey blocks of molecules to leave out.
        runner: What runs the work.
    """
    jobs = [CurateMolecules(batch) for batch in batches(smiles, 5000)]
    candidates, turn = {}, {}
    for result in runner.run(jobs, "Curating"):
        seen = np.split(result["environments"], result["counts"].cumsum())[:-1]
        columns = (result["smiles"], result["skeletons"], result["sizes"], seen)
        for form, skeleton, size, hashes in zip(*columns, strict=True):
            if skeleton.decode() not in excluded:
                candidates[form] = hashes.tolist()
                uniform = (zlib.crc32(form) + 1) / 2**32
                turn[form] = -math.log(uniform) * math.exp(size / _SIZE_SCALE)
    sightings: Counter[int] = Counter()
    rare, typical = [], []
    for form in sorted(candidates, key=turn.__getitem__):
        if min(sightings[key] for key in candidates[form]) < _RARE_BELOW:
            sightings.update(candidates[form])
            rare.append(form.decode())
        else:
            typical.append(form.decode())
    return [form for pair in itertools.zip_longest(rare, typical) for form in pair if form]


def label_am1(
    smiles: Sequence[str], n_conformers: int, runner: Runner
) -> dict[str, NDArray[np.float64]]:
    """Returns AM1 charges, in the order of `with_hydrogens`, for those molecules that work."""
    jobs = [LabelAM1(batch, n_conformers) for batch in batches(smiles, _MOLECULES_PER_JOB)]
    results = runner.run(jobs, "AM1 charges")
    return {
        job.smiles[int(index)]: charges
        for job, result in zip(jobs, results, strict=True)
        for index, charges in result.items()
    }


def write_labels(path: Path, labels: Mapping[str, NDArray[np.float64]]) -> None:
    """Stores labels compactly under their InChIKeys, to 0.0001 e."""
    arrays = {
        "keys": np.array([label_key(smiles) for smiles in labels], dtype=bytes),
        "sizes": np.array([len(charges) for charges in labels.values()], dtype=np.int16),
        # AM1 puts over 3.3 e on a phosphonium atom, which 16 bits would not hold.
        "charges": np.rint(np.concatenate([[], *labels.values()]) / _STEP).astype(np.int32),
    }
    save_arrays(path, arrays, compress=True)


def read_labels(path: Path, smiles: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Returns the stored labels of those of some molecules that a file has."""
    arrays = load_arrays(path)
    if not arrays or set(arrays) != {"keys", "sizes", "charges"}:
        raise InputError(f"{path}: this is missing, cut off, or not an am1-labels.npz file.")
    rows = np.split(arrays["charges"] * _STEP, arrays["sizes"].cumsum())[:-1]
    return {text: rows[k] for k, text in find_keys(arrays["keys"], smiles)}


def with_hydrogens(smiles: str) -> Chem.Mol:
    """Returns a curated molecule with its atoms in the order of its labels."""
    return Chem.AddHs(Chem.MolFromSmiles(smiles))


@functools.cache
def label_key(smiles: str) -> str:
    """Returns the InChIKey, and a checksum that fixes the tautomer and the order of the atoms."""
    with rdBase.BlockLogs():
        return f"{Chem.MolToInchiKey(Chem.MolFromSmiles(smiles))}:{_checksum(smiles)}"


def find_keys(keys: NDArray[np.bytes_], smiles: Sequence[str]) -> list[tuple[int, str]]:
    """Returns the position of each stored key that belongs to one of some molecules, with it."""
    # Checksums are far quicker than InChIKeys, and rule out most molecules.
    checksums = {key[-8:].decode() for key in keys}
    wanted = {label_key(text): text for text in smiles if _checksum(text) in checksums}
    return [(k, wanted[key]) for k, key in enumerate(keys.astype(str)) if key in wanted]


def _checksum(smiles: str) -> str:
    return f"{zlib.crc32(smiles.encode()):08x}"
