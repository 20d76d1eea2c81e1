"""Measures ani8 against our wB97X-D/6-31G* labels, before and after fine-tuning on them."""

import tempfile
import zlib
from pathlib import Path

import numpy as np

import openff_ani
from openff_ani.model import Model
from openff_ani.training.dataset import Sample, unpack
from openff_ani.training.fitting import FitSettings
from openff_ani.training.starts import level
from openff_ml.storage import load_arrays
from openff_ml.training.ani_fits import fit_ensemble

_LABELS = Path(__file__).parents[1] / "labels/wb97xd-labels.npz"
_N_FOLDS = 3


def _errors(model: Model, samples: list[Sample]) -> list[tuple[float, float]]:
    results = model.evaluate_many((s.numbers, s.coordinates) for s in samples)
    return [
        (np.std(r.energies - s.energies, ddof=1), np.abs(r.forces - s.forces).mean())
        for r, s in zip(results, samples, strict=True)
    ]


def main() -> None:
    """Prints medians over molecules, each scored by the model that was tuned without it."""
    samples = [s for s in unpack(load_arrays(_LABELS) or {}) if len(s.energies) > 1]
    folds = [zlib.crc32(sample.inchikey[:14].encode()) % _N_FOLDS for sample in samples]
    model, tuned = openff_ani.load("ani8"), []
    for fold in range(_N_FOLDS):
        training = [s for s, own in zip(samples, folds, strict=True) if own != fold]
        start, settings = level(model.ensemble, training), FitSettings(n_steps=300)
        with tempfile.TemporaryDirectory() as cache:
            ensemble = fit_ensemble(start, training, [], settings, 0, Path(cache), "Tuning")
        held_out = [s for s, own in zip(samples, folds, strict=True) if own == fold]
        tuned += _errors(Model(ensemble, {}), held_out)
    print(f"{len(samples)} molecules, {sum(len(s.energies) for s in samples)} conformers")
    print(f"spread of the labels: {np.median([s.energies.std(ddof=1) for s in samples]):.1f}")
    for name, errors in (("ani8", _errors(model, samples)), ("fine-tuned", tuned)):
        energy, force = np.median(errors, axis=0)
        print(f"{name}: relative energies {energy:.2f} kcal/mol, forces {force:.2f} kcal/mol/Å")


if __name__ == "__main__":
    main()
