"""Refits the valence terms on each charge method, and measures what that does to hydration."""

import csv
import dataclasses
import time
from pathlib import Path

import numpy as np
from datasets import run_one_of
from hydration import print_agreement, read_experiment, run, write_values
from sage import SAGE_GNN

from openff_gnncharges.methods import ALIASES
from openff_ml import HydrationSettings, Outcome, ValenceSettings, refit_valence
from openff_ml.forcefields import load_force_field
from openff_ml.hydration import results
from openff_ml.jobs import Runner
from openff_ml.refit.report import FORCE_FIELD
from openff_ml.storage import json_text, write_results

_BEFORE = Path(__file__).parents[1] / "labels/hydration.csv"


def valence(data: Path, runner: Runner) -> None:
    """Refits each method on Sage's QC set, and prints the time and the held-out profiles' error."""
    for method in ALIASES:
        began = time.perf_counter()
        outcome = refit_valence(
            sorted(data.glob("qm/sage-train-*.sdf.gz")),
            runner.cache / f"valence-{method}",
            ValenceSettings(charge_method=method),
            exclude=frozenset((data / "never-train.txt").read_text().split()),
            workers=runner.workers,
            progress=True,
        )
        assert isinstance(outcome, Outcome)
        print(
            f"{method}: {time.perf_counter() - began:.0f} s;",
            "{measure}, {set} ({n}): {before:.3f} to {after:.3f}".format(
                **outcome.report["scores"][0]
            ),
        )


def hydration(data: Path, runner: Runner) -> None:
    """Perturbs Sage's 87 test molecules to sage-gnn, and to the other methods' `valence` refits."""
    (smiles, reference), found = read_experiment(data), {}
    refitted = {"gnn-am1bcc": SAGE_GNN}
    for method in refitted | ALIASES:
        force_field = refitted.get(method, str(runner.cache / f"valence-{method}" / FORCE_FIELD))
        before = _restore(start := runner.cache / f"before-{method}", method)
        found[method] = run(
            smiles, runner, f"after-{method}", start, uncertainty=0.25, force_field=force_field
        )
        after = np.array([m["dg"] for m in found[method]])
        print_agreement(method, reference, after, np.array([before[solute] for solute in smiles]))
        write_values(runner.cache / "hydration-refitted.csv", found)


def _restore(folder: Path, method: str) -> dict[str, float]:
    """Makes a run to start from out of a method's committed values, and returns those."""
    settings = HydrationSettings(charge_method=ALIASES[method])
    with _BEFORE.open() as file:
        rows = [row for row in csv.DictReader(file) if row["charge_method"] == ALIASES[method]]
    values = {row["smiles"]: float(row["dg_kcal_mol"]) for row in rows}
    molecules = [
        {
            "smiles": smiles,
            "dg": dg,
            "uncertainty": float(row["uncertainty_kcal_mol"]),
            "doubts": [],
        }
        for (smiles, dg), row in zip(values.items(), rows, strict=True)
    ]
    report = {
        "format_version": results.FORMAT_VERSION,
        "settings": dataclasses.asdict(settings),
        "molecules": molecules,
    }
    text = load_force_field(settings.force_field, method)[0].to_string()
    folder.mkdir(parents=True, exist_ok=True)
    write_results(folder, {results.DATA: json_text(report), results.FORCE_FIELD: text})
    return values


if __name__ == "__main__":
    run_one_of(__doc__, valence, hydration)
