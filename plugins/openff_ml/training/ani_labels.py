"""Samples conformers and labels them with AIMNet2."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.aimnet2 import AIMNet2
from openff_ani.catalogue import checksum
from openff_ani.geometry import Floats
from openff_ani.model import load_once
from openff_ani.molecules import atomic_numbers
from openff_ani.training.dataset import Sample, pack, unpack
from openff_ani.training.molecules import draw_molecule, neutralise, sampling_weight
from openff_ani.training.sampling import add_noise, relax_rotamers, sample_rotamers
from openff_ml.jobs import Runner
from openff_ml.storage import Arrays

_DRAWS_PER_JOB = 100
_CONFORMERS_PER_DRAW = 10
_GRAFT_SHARE = 0.35
_PARTNERS = 4

_teacher = functools.cache(AIMNet2)


@dataclass(frozen=True)
class WeighMolecules:
    """Finds the neutral form and the sampling weight of some molecules."""

    smiles: tuple[str, ...]

    def run(self) -> Arrays:
        """Returns ``smiles`` and ``weights`` for those that the potential covers."""
        with rdBase.BlockLogs():
            neutral = [form for smiles in self.smiles if (form := neutralise(smiles))]
        weights = [sampling_weight(smiles) for smiles in neutral]
        return {"smiles": np.array(neutral, dtype=bytes), "weights": np.array(weights)}


@dataclass(frozen=True)
class LabelConformers:
    """Makes molecules from some draws, each a SMILES and its graft partners, and labels them."""

    draws: tuple[tuple[str, ...], ...]
    seed: tuple[int, ...]

    def run(self) -> Arrays:
        """Returns packed samples."""
        rng = np.random.default_rng(self.seed)
        samples = []
        for smiles, *partners in self.draws:
            try:
                with rdBase.BlockLogs():
                    molecule = draw_molecule(smiles, partners, rng)
                    if molecule is None:
                        continue
                    coordinates = self._sample(molecule, rng).astype(np.float32)
                    key = Chem.MolToInchiKey(molecule)
            except (ValueError, RuntimeError):  # RDKit rejects some grafts
                continue
            numbers = atomic_numbers(molecule).astype(np.int8)
            energies, forces, _ = _teacher().evaluate(numbers, coordinates)
            if len(energies) > 1 and np.isfinite(forces).all():
                samples.append(
                    Sample(key, numbers, coordinates, energies, forces.astype(np.float32))
                )
        return pack(samples)

    def _sample(self, molecule: Chem.Mol, rng: np.random.Generator) -> Floats:
        return add_noise(sample_rotamers(molecule, _CONFORMERS_PER_DRAW, rng), rng, 1.0)


@dataclass(frozen=True)
class LabelRelaxedConformers(LabelConformers):
    """The same, for conformers that an earlier model, the guide, has relaxed."""

    guide: str
    guide_checksum: str

    def _sample(self, molecule: Chem.Mol, rng: np.random.Generator) -> Floats:
        rotamers = sample_rotamers(molecule, _CONFORMERS_PER_DRAW, rng)
        guide = load_once(self.guide, self.guide_checksum)
        return add_noise(relax_rotamers(molecule, rotamers, guide, rng), rng, 0.5)


def label_conformers(
    smiles: Sequence[str],
    n_draws: int,
    guide: Path | None,
    seed: int,
    runner: Runner,
) -> list[Sample]:
    """Draws molecules and labels their conformers. A larger ``n_draws`` extends a smaller one."""
    chunks = [WeighMolecules(tuple(smiles[i : i + 5000])) for i in range(0, len(smiles), 5000)]
    weighed = runner.run(chunks, "Choosing")
    pool, first = np.unique(np.concatenate([w["smiles"] for w in weighed]), return_index=True)
    weights = np.concatenate([w["weights"] for w in weighed])[first]
    make_job: Callable[..., LabelConformers] = LabelConformers
    if guide is not None:
        make_job = functools.partial(
            LabelRelaxedConformers, guide=str(guide.resolve()), guide_checksum=checksum(guide)
        )
    jobs = []
    for index, start in enumerate(range(0, n_draws, _DRAWS_PER_JOB)):
        rng = np.random.default_rng((seed, index))
        shape = (min(_DRAWS_PER_JOB, n_draws - start), 1 + _PARTNERS)
        rows = rng.choice(pool, shape, p=weights / weights.sum()).astype(str).tolist()
        draws = tuple(tuple(row if rng.random() < _GRAFT_SHARE else row[:1]) for row in rows)
        jobs.append(make_job(draws, (seed, index, 1)))
    results = runner.run(jobs, "Labelling")
    return [sample for result in results for sample in unpack(result)]
