"""Samples clusters of water, and of molecules with water or with each other."""

import functools
from collections.abc import Sequence

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from openff_ani.geometry import Floats
from openff_ani.molecules import embed

_TOUCHING = 2.0  # Å between the closest atoms as placed
_DIRECTIONS = 6  # that are tried for each molecule; the one that ends nearest the centre wins
_APPROACH = np.arange(12, 0, -0.25)  # Å


def sample_clusters(
    parts: Sequence[Chem.Mol], n_conformers: int, rng: np.random.Generator
) -> tuple[Chem.Mol, Floats]:
    """Returns the molecules as one, and its ``(n_conformers, n_atoms, 3)`` coordinates in Å.

    They are packed at random and partly minimised with MMFF. Their centres are then drawn
    together or apart, to give close contacts and distant ones.

    Raises:
        ValueError: If RDKit cannot embed one of them, or MMFF does not cover it.
    """
    embedded = [embed(part, 1, int(rng.integers(1, 2**31))) for part in parts]
    shapes = [part.GetConformer().GetPositions() for part in embedded]
    cluster = functools.reduce(Chem.CombineMols, embedded)
    Chem.SanitizeMol(cluster)
    mmff = rdForceFieldHelpers.MMFFGetMoleculeProperties(Chem.Mol(cluster))
    if mmff is None:
        raise ValueError("MMFF does not cover it")
    conformer, samples = cluster.GetConformer(), []
    for _ in range(n_conformers):
        conformer.SetPositions(_pack(shapes, rng))
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(
            cluster, mmff, ignoreInterfragInteractions=False
        )
        field.Minimize(maxIts=int(rng.integers(10, 70)))
        pieces = np.split(conformer.GetPositions(), np.cumsum([len(x) for x in shapes])[:-1])
        growth = rng.normal(0, 0.05)
        samples.append(np.concatenate([x + growth * x.mean(0) for x in pieces]))
    return cluster, np.array(samples)


def _pack(shapes: Sequence[Floats], rng: np.random.Generator) -> Floats:
    placed = shapes[0] - shapes[0].mean(0)
    for shape in shapes[1:]:
        turned = Rotation.random(None, rng).apply(shape - shape.mean(0))
        directions = rng.standard_normal((_DIRECTIONS, 1, 3))
        centres = (
            _APPROACH[:, None] * directions / np.linalg.norm(directions, axis=2, keepdims=True)
        )
        trials = centres[:, :, None] + turned
        gaps = cdist(trials.reshape(-1, 3), placed).reshape(*centres.shape[:2], -1).min(2)
        n_free = np.logical_and.accumulate(gaps > _TOUCHING, axis=1).sum(1)
        placed = np.concatenate([placed, trials[n_free.argmax(), max(n_free.max() - 1, 0)]])
    return placed
