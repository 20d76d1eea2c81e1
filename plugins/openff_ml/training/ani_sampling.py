"""Draws molecules and clusters, and samples their conformers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.molecules import atomic_numbers
from openff_ani.training.clusters import sample_clusters
from openff_ani.training.dataset import Sample, pack, unpack
from openff_ani.training.molecules import LARGEST, draw_molecule, neutralise, sampling_weight
from openff_ani.training.perturbation import perturb
from openff_ani.training.sampling import sample_rotamers
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, batches
from openff_ml.storage import Arrays

_DRAWS_PER_JOB = 100
_GRAFT_SHARE = 0.35
_CLUSTER_SHARE = 0.06
_PARTNERS = 4
_WATER = Chem.AddHs(Chem.MolFromSmiles("O"))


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
class SampleConformers:
    """Makes molecules or clusters from some draws, each a SMILES and a few partners for it."""

    draws: tuple[tuple[str, ...], ...]
    n_conformers: int
    seed: tuple[int, ...]

    def run(self) -> Arrays:
        """Returns packed samples, without labels."""
        rng = np.random.default_rng(self.seed)
        samples = []
        for smiles, *partners in self.draws:
            try:
                with rdBase.BlockLogs():
                    sample = self._sample(smiles, partners, rng)
            except (ValueError, RuntimeError):  # RDKit rejects some grafts
                continue
            if sample and len(sample.coordinates) > 1:
                samples.append(sample)
        return pack(samples)

    def _sample(self, smiles: str, partners: list[str], rng: np.random.Generator) -> Sample | None:
        molecule = draw_molecule(smiles, partners if rng.random() < _GRAFT_SHARE else [], rng)
        if molecule is None:
            return None
        key, parts = Chem.MolToInchiKey(molecule), [molecule]
        if rng.random() < _CLUSTER_SHARE:
            parts = _choose_company(molecule, rng)
        if len(parts) > 1:
            molecule, conformers = sample_clusters(parts, self.n_conformers, rng)
        else:
            conformers = sample_rotamers(molecule, self.n_conformers, rng)
        coordinates = perturb(molecule, conformers, rng).astype(np.float32)
        return Sample(key, atomic_numbers(molecule).astype(np.int8), coordinates)


def _choose_company(molecule: Chem.Mol, rng: np.random.Generator) -> list[Chem.Mol]:
    """Returns water alone, two of a molecule, or the molecule with any water that fits."""
    room, kind = LARGEST - molecule.GetNumAtoms(), rng.random()
    if kind < 0.25:
        return [_WATER] * int(rng.integers(2, LARGEST // 3 + 1))
    if kind < 0.7 and room >= molecule.GetNumAtoms():
        return [molecule, molecule]
    return [molecule] + [_WATER] * min(int(rng.integers(1, 9)), room // 3)


def sample_conformers(
    smiles: Sequence[str], n_draws: int, n_conformers: int, seed: int, runner: Runner
) -> list[Sample]:
    """Draws molecules and samples their conformers. A larger ``n_draws`` extends a smaller one."""
    weighed = runner.run([WeighMolecules(batch) for batch in batches(smiles, 5000)], "Choosing")
    if not any(len(result["smiles"]) for result in weighed):
        raise InputError("No molecule has a neutral form made of H C N O S F Cl P.")
    pool, first = np.unique(np.concatenate([w["smiles"] for w in weighed]), return_index=True)
    cumulative = np.concatenate([w["weights"] for w in weighed])[first].cumsum()
    jobs = []
    for index, start in enumerate(range(0, n_draws, _DRAWS_PER_JOB)):
        shape = (min(_DRAWS_PER_JOB, n_draws - start), 1 + _PARTNERS)
        draws = np.random.default_rng((seed, index)).random(shape) * cumulative[-1]
        rows = pool[cumulative.searchsorted(draws)].astype(str).tolist()
        jobs.append(SampleConformers(tuple(map(tuple, rows)), n_conformers, (seed, index, 1)))
    return [sample for result in runner.run(jobs, "Sampling") for sample in unpack(result)]
