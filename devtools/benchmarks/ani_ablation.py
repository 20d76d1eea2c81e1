"""Measures at small scale what each of the Schrödinger-ANI paper's training steps is worth.

Each trial trains one member on about the same number of AIMNet2 labels, with two seeds. Its score
is the rotamer RMSE to AIMNet2 on scans from Sage's training set, which is no test set.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
from datasets import read_profiles, rotamer_rmse
from rdkit import Chem

import openff_ani
from openff_ani.molecules import atomic_numbers
from openff_ani.training.dataset import Sample
from openff_ani.training.fitting import FitSettings
from openff_ani.training.starts import level, warm_start, xavier_start
from openff_ml.jobs import Runner
from openff_ml.readers import read_records
from openff_ml.text_files import read_text
from openff_ml.training.ani import AniInputs, draw
from openff_ml.training.ani_filters import keep_informative, optimise_loosely
from openff_ml.training.ani_fits import fit_members
from openff_ml.training.ani_labels import label_conformers
from openff_ml.training.settings import AniRecipe

_N_DRAWS, _N_PM7_DRAWS = 1500, 400
_SETTINGS = FitSettings(n_steps=1200, batch_molecules=12, learning_rate=5e-4)
_ROTOR = Chem.MolFromSmarts("*~*-&!@*~*")  # the set also scans impropers and double bonds
_LISTS = ("zinc250k-sample", "xtalpi-fragments", "nsp-sets")


def ablate(data: Path, start: str, runner: Runner) -> None:
    """Prints each trial's score for each seed."""
    paths = (data / f"molecules/{name}.smi.gz" for name in _LISTS)
    smiles = sorted({record.smiles() for path in paths for record in read_records(path)})
    inputs = AniInputs(smiles, frozenset(read_text(data / "never-train.txt").split()))
    source = openff_ani.load(start).ensemble
    profiles = read_profiles(data / "qm/sage-train-torsions.sdf.gz")
    profiles = [p for p in profiles if p.dihedral in p.molecule.GetSubstructMatches(_ROTOR, False)]
    profiles = profiles[::2]
    scans = [Sample("", atomic_numbers(p.molecule), p.coordinates) for p in profiles]
    scans = label_conformers(scans, "aimnet2", runner)

    def trial(name: str, samples: list[Sample], is_warm: bool = True, **changes: object) -> None:
        labelled, scores = label_conformers(samples, "aimnet2", runner), []
        settings = dataclasses.replace(_SETTINGS, **changes)
        for seed in (0, 1):
            first = level(
                warm_start(source, [seed]) if is_warm else xavier_start(1, seed), labelled
            )
            fitted = fit_members(first, labelled, [], settings, seed, runner.cache, name)
            results = openff_ani.Model(fitted, {}).evaluate_many(scan[1:3] for scan in scans)
            pairs = zip(results, scans, strict=True)
            scores.append(np.mean([rotamer_rmse(r.energies, s.energies) for r, s in pairs]))
        n_labels = sum(len(sample.energies) for sample in labelled)
        print(f"{name}: {np.round(scores, 2)} kcal/mol from {n_labels} labels", flush=True)

    plain = draw(inputs, _N_DRAWS, AniRecipe(), 0, runner)
    trial("as shipped", plain)
    trial("Boltzmann weights", plain, weighting="boltzmann")
    trial("no weights", plain, weighting="none")
    trial("fuzzing", plain, fuzz=0.003)
    trial("max-norm 3", plain, max_norm=3.0)
    trial("Xavier start", plain, is_warm=False)
    # PM7 costs ten times what a label does, so these trials are smaller, with their own control.
    few, twice = (draw(inputs, n * _N_PM7_DRAWS, AniRecipe(), 0, runner) for n in (1, 2))
    trial("without PM7", few, n_steps=400)
    trial("PM7", optimise_loosely(few, runner), n_steps=400)
    quick = dataclasses.replace(_SETTINGS, n_steps=400)
    kept = keep_informative(optimise_loosely(twice, runner), source, quick, 0, runner.cache)
    trial("PM7 and the filter", kept, n_steps=400)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("start", help="the NeuroChem folder of ANI-1x")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks"), metavar="DIR")
    parser.add_argument("--workers", type=int, metavar="N")
    options = parser.parse_args()
    ablate(options.data, options.start, Runner(options.cache, options.workers))
