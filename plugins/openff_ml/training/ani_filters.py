"""The paper's two filters before labelling: a loose PM7 optimisation, and information content."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from openff_ani.ensemble import Ensemble
from openff_ani.model import Model
from openff_ani.training.dataset import Sample, pack, unpack
from openff_ani.training.fitting import FitSettings
from openff_ani.training.starts import level, warm_start
from openff_ml.jobs import Runner, batches
from openff_ml.programs import PM7
from openff_ml.storage import Arrays
from openff_ml.training.ani_fits import fit_members

_LOOSE_FORCE = 200.0  # kcal/mol/Å, root mean square
_DUPLICATE = 1e-4  # Å, root mean square over all distances
_N_NETWORKS = 5
_SUBSET_SHARE = 0.05


@dataclass(frozen=True)
class OptimiseLoosely:
    """Takes the worst strain out of packed samples, and labels them with PM7."""

    samples: Arrays

    def run(self) -> Arrays:
        """Returns packed samples, less failures and duplicates."""
        results = []
        for sample in unpack(self.samples):
            limit, rows = _LOOSE_FORCE * len(sample.numbers) ** 0.5, []
            for x in sample.coordinates:
                try:
                    rows.append(PM7().run(f"GNORM={limit:.0f} CYCLES=50", sample.numbers, x))
                except ValueError:
                    continue
            if rows:
                x, energies, forces = (np.array(column) for column in zip(*rows, strict=True))
                labels = (x.astype(np.float32), energies, forces.astype(np.float32))
                results.append(remove_duplicates(Sample(*sample[:2], *labels)))
        return pack(results)


def optimise_loosely(samples: Sequence[Sample], runner: Runner) -> list[Sample]:
    """Runs `OptimiseLoosely` on all samples."""
    jobs = [OptimiseLoosely(pack(batch)) for batch in batches(samples, 20)]
    return [sample for result in runner.run(jobs, "PM7") for sample in unpack(result)]


def remove_duplicates(sample: Sample) -> Sample:
    """Keeps the lowest of conformers that differ only by a rigid motion."""
    shapes = np.array([pdist(x) for x in sample.coordinates])
    kept: list[int] = []
    for k in sample.energies.argsort(kind="stable"):
        if all(np.sqrt(np.mean((shapes[k] - shapes[other]) ** 2)) > _DUPLICATE for other in kept):
            kept.append(k)
    return sample.take(np.sort(kept))


def keep_informative(
    samples: Sequence[Sample], start: Ensemble, settings: FitSettings, seed: int, cache: Path
) -> list[Sample]:
    """Keeps the half of PM7-labelled conformers that networks trained on a twentieth get worst."""
    rng = np.random.default_rng(seed)
    quick = dataclasses.replace(settings, n_steps=max(settings.n_steps // 5, 1), fuzz=0.0)
    predictions = []
    for member in range(_N_NETWORKS):
        subset = rng.permutation(len(samples))[: max(round(_SUBSET_SHARE * len(samples)), 1)]
        first = level(warm_start(start, [member]), samples)
        network = fit_members(first, [samples[k] for k in subset], [], quick, seed, cache, "Filter")
        results = Model(network, {}).evaluate_many((s.numbers, s.coordinates) for s in samples)
        predictions.append(np.concatenate([result.energies for result in results]))
    errors = np.abs(np.median(predictions, axis=0) - np.concatenate([s.energies for s in samples]))
    counts = [len(sample.energies) for sample in samples]
    scores = errors / np.repeat([len(sample.numbers) ** 0.5 for sample in samples], counts)
    masks = np.split(scores >= np.median(scores), np.cumsum(counts)[:-1])
    return [sample.take(mask) for sample, mask in zip(samples, masks, strict=True) if mask.any()]
