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
from openff_ml.jobs import Runner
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

    def run(self) -> Arrays:
        """Returns the charges of each molecule under its position, leaving out the failures."""
        labels = {}
        with rdBase.BlockLogs():
            for index, smiles in enumerate(self.smiles):
                try:
                    labels[str(index)] = am1_charges(Chem.AddHs(Chem.MolFromSmiles(smiles)))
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
    jobs = [CurateMolecules(tuple(smiles[i : i + 5000])) for i in range(0, len(smiles), 5000)]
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


def label_am1(smiles: Sequence[str], runner: Runner) -> dict[str, NDArray[np.float64]]:
    """Returns AM1 charges, in the atom order of ``Chem.AddHs``, for those molecules that work."""
    starts = range(0, len(smiles), _MOLECULES_PER_JOB)
    jobs = [LabelAM1(tuple(smiles[i : i + _MOLECULES_PER_JOB])) for i in starts]
    results = runner.run(jobs, "Labelling")
    return {
        job.smiles[int(index)]: charges
        for job, result in zip(jobs, results, strict=True)
        for index, charges in result.items()
    }


def write_labels(path: Path, labels: Mapping[str, NDArray[np.float64]]) -> None:
    """Stores labels compactly under their InChIKeys, to 0.0001 e."""
    arrays = {
        "keys": np.array([_key(smiles) for smiles in labels], dtype=bytes),
        "sizes": np.array([len(charges) for charges in labels.values()], dtype=np.int16),
        "charges": np.rint(np.concatenate([[], *labels.values()]) / _STEP).astype(np.int16),
    }
    save_arrays(path, arrays, compress=True)


def read_labels(path: Path, smiles: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Returns the stored labels of those of some molecules that a file has."""
    arrays = load_arrays(path)
    if not arrays or set(arrays) != {"keys", "sizes", "charges"}:
        raise InputError(f"{path}: this is missing, cut off, or not an am1-labels.npz file.")
    rows = np.split(arrays["charges"] * _STEP, arrays["sizes"].cumsum())[:-1]
    stored = dict(zip(arrays["keys"].astype(str), rows, strict=True))
    return {text: stored[_key(text)] for text in smiles if _key(text) in stored}


@functools.cache
def _key(smiles: str) -> str:
    # An InChIKey fixes neither the tautomer nor the order of the atoms. The checksum fixes both.
    with rdBase.BlockLogs():
        return f"{Chem.MolToInchiKey(Chem.MolFromSmiles(smiles))}:{zlib.crc32(smiles.encode()):08x}"
