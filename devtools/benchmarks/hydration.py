"""Checks solvation free energies against experiment, published values and costlier settings."""

import csv
import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
from datasets import read_charges, run_one_of
from openff.toolkit import ForceField, Molecule, Quantity
from openff.toolkit.typing.engines.smirnoff import LibraryChargeHandler
from rdkit import Chem
from scipy import stats

from openff_ani.geometry import Floats
from openff_ani.units import KJ_PER_KCAL
from openff_gnncharges.methods import ALIASES, versioned_name
from openff_ml import HydrationSettings, hydrate
from openff_ml.benchmarks.hydration import choose_measurements
from openff_ml.benchmarks.statistics import agreement, change, rms
from openff_ml.jobs import Runner
from openff_ml.readers import canonical_smiles, from_smiles
from openff_ml.simulation.engine import GAS_CONSTANT
from openff_ml.tables import csv_lines

_VARIED = "CCO CCCC Cc1ccccc1 CC(N)=O c1ccncc1 COC(C)=O CN CCS Clc1ccccc1 COP(=O)(OC)OC"
# Neither is among Sage's test molecules. The second's conformers differ between gas and water.
_RIGID, _FLEXIBLE = "COC", "OCCO"
_COLUMNS = "inchikey smiles charge_method dg_kcal_mol uncertainty_kcal_mol ns"


def experiment(data: Path, runner: Runner) -> None:
    """Scores each charge method on Sage's 87 test molecules, and writes ``hydration.csv``."""
    smiles, reference = read_experiment(data)
    default = "gnn-am1bcc"
    found = {default: run(smiles, runner, default, uncertainty=0.25)}
    for method in (method for method in ALIASES if method != default):
        start = runner.cache / default
        found[method] = run(smiles, runner, method, start, uncertainty=0.25, charge_method=method)

    values = {method: np.array([m["dg"] for m in found[method]]) for method in found}
    for charges, known in _read_published(data).items():
        values[f"published, {charges}"] = np.array([known[solute] for solute in smiles])
    for name, column in values.items():
        print_agreement(name, reference, column, values[default])
    write_values(runner.cache / "hydration.csv", found)


def published(data: Path, runner: Runner) -> None:
    """Prints the RMSD to the published values of Sage 2.2.1 with NAGL's charges."""
    known = _read_published(data)["nagl-ashgc"]
    force_field, wanted = ForceField("openff-2.2.1.offxml"), map(_canonical, _VARIED.split())
    charges = read_charges(data / "charges/freesolv-test.jsonl.gz")
    by_smiles = {_canonical(row["mapped_smiles"]): row for row in charges}
    for row in map(by_smiles.__getitem__, wanted):
        molecule = Molecule.from_mapped_smiles(row["mapped_smiles"])
        molecule.partial_charges = Quantity(row["charges"]["nagl_predicted"], "elementary_charge")
        molecule._normalize_partial_charges()
        library = LibraryChargeHandler.LibraryChargeType.from_molecule(molecule)
        force_field["LibraryCharges"].add_parameter(parameter=library)
    runner.cache.mkdir(parents=True, exist_ok=True)
    force_field.to_file(str(path := runner.cache / "sage-nagl.offxml"))
    found = run(_VARIED.split(), runner, "published", force_field=str(path))
    gaps = np.array([m["dg"] - known[m["smiles"]] for m in found])
    for molecule, gap in zip(found, gaps, strict=True):
        print("{smiles:16} {dg:6.2f} ± {uncertainty:.2f}".format(**molecule), f"{gap:+.2f}")
    noise = rms(np.array([m["uncertainty"] for m in found]))
    print(f"RMSD {rms(gaps):.2f}, of which noise is expected to give {noise:.2f}")
    print(f"mean {gaps.mean():+.2f} ± {noise / np.sqrt(len(gaps)):.2f}")


def repeats(data: Path, runner: Runner) -> None:
    """Prints the scatter of independent repeats beside their error bars."""
    for smiles, n in ((_RIGID, 12), (_FLEXIBLE, 8)):
        found = [run([smiles], runner, f"repeat-{k}", seed=k)[0] for k in range(n)]
        values, errors = np.array([(m["dg"], m["uncertainty"]) for m in found]).T
        scatter = values.std(ddof=1)
        low, high = scatter * np.sqrt((n - 1) / stats.chi2.ppf([0.975, 0.025], n - 1))
        print(
            f"{smiles}: {values.mean():.3f} ± {scatter / np.sqrt(n):.3f}; scatter {scatter:.3f} "
            f"({low:.3f} to {high:.3f}); error bars {rms(errors):.3f}"
        )


def savings(data: Path, runner: Runner) -> None:
    """Undoes one saving at a time. `repeats` gives the value with all of them."""
    for name, value in (("timestep", 2.0), ("cutoff", 0.9), ("box", 2.2)):
        (found,) = run([_RIGID], runner, name, uncertainty=0.12, **{name: value})
        print(f"{name} {value}: {found['dg']:.2f} ± {found['uncertainty']:.2f}")


def perturbation(data: Path, runner: Runner) -> None:
    """Prints perturbed results beside direct ones, for other charges and other vdW terms."""
    swollen = ForceField(HydrationSettings.force_field)
    for parameter in swollen["vdW"].parameters:
        if parameter.id in ("n2", "n3", "n16", "n18", "n19"):
            parameter.epsilon *= 0.75
            parameter.sigma *= 1.03
    runner.cache.mkdir(parents=True, exist_ok=True)
    swollen.to_file(str(path := runner.cache / "swollen.offxml"))
    start = runner.cache / "repeat-0"
    run([_RIGID, _FLEXIBLE], runner, start.name)
    for k, changes in enumerate(({"charge_method": "gnn-am1"}, {"force_field": str(path)})):
        runs = (
            run([_RIGID, _FLEXIBLE], runner, f"{name}-{k}", origin, **changes)
            for name, origin in (("perturbed", start), ("direct", None))
        )
        for short, long in zip(*runs, strict=True):
            print(
                "{smiles}: a change of {change:.2f} ± {change_uncertainty:.2f} gives".format(
                    **short
                ),
                *("{dg:.2f} ± {uncertainty:.2f}".format(**result) for result in (short, long)),
            )


def signs(data: Path, runner: Runner) -> None:
    """Prints the results for a tiny, a flexible and a bulky solute."""
    for found in run(["C", "CCCCCCO", "CC(C)CC(C)(C)C"], runner, "signs"):
        print("{smiles:16} {dg:6.2f} ± {uncertainty:.2f}".format(**found))


def solvent(data: Path, runner: Runner) -> None:
    """Prints methanol's free energy in itself, beside what its vapour pressure gives."""
    (found,) = run(["CO"], runner, "solvent", solvent="CO", uncertainty=0.3)
    rt, kilopascals, moles_per_m3 = GAS_CONSTANT * HydrationSettings.temperature, 16.9, 24_550
    measured = rt / KJ_PER_KCAL * np.log(kilopascals / rt / moles_per_m3)
    print("{dg:.2f} ± {uncertainty:.2f}".format(**found), f"against {measured:.2f}")


def read_experiment(data: Path) -> tuple[list[str], Floats]:
    """Returns the SMILES of Sage's 87 test molecules, and their measured values."""
    table, subset = data / "properties/freesolv.csv", data / "properties/sage-fsolv-test-v1.json"
    measured = choose_measurements(table, HydrationSettings(), subset)[0]
    return [str(p.solute) for p in measured], np.array([p.value / KJ_PER_KCAL for p in measured])


def print_agreement(name: str, reference: Floats, values: Floats, baseline: Floats) -> None:
    """Prints how well some values agree with experiment, and their RMSE less that of others."""
    gap = change(rms, baseline - reference, values - reference)
    print(name)
    for measure, interval in (agreement(reference, values) | {"RMSE's change": gap}).items():
        print("  {:14} {value:5.2f} ({low:.2f} to {high:.2f})".format(measure, **interval))


def write_values(path: Path, found: dict[str, list[dict[str, Any]]]) -> None:
    """Writes the results of each charge method as one table."""
    rows = [
        (
            *(Chem.MolToInchiKey(from_smiles(m["smiles"])), m["smiles"], versioned_name(method)),
            *(m["dg"], m["uncertainty"], m["legs"]["solution"]["ns"]),
        )
        for method, molecules in found.items()
        for m in molecules
    ]
    path.write_text(csv_lines([_COLUMNS.split(), *sorted(rows)]))


def _read_published(data: Path) -> dict[str, dict[str, float]]:
    """Returns Sage 2.2.1's values by SMILES, for each kind of charges."""
    found: dict[str, dict[str, float]] = {}
    with (data / "properties/sage-calculated.csv").open() as file:
        for row in csv.DictReader(file):
            if row["force_field"] == "openff-2.2.1":
                values = found.setdefault(row["charges"], {})
                values[_canonical(row["smiles"])] = float(row["calc_dg_kcal_mol"])
    return found


def _canonical(smiles: str) -> str:
    return canonical_smiles(from_smiles(smiles))


def run(
    smiles: list[str], runner: Runner, name: str, start: Path | None = None, **changes: Any
) -> list[dict[str, Any]]:
    """Returns the results in a folder of the cache, with some settings changed."""
    began, settings = time.perf_counter(), dataclasses.replace(HydrationSettings(), **changes)
    outcome = hydrate(
        smiles,
        runner.cache / name,
        settings,
        start_from=start,
        workers=runner.workers,
        progress=True,
    )
    doubted = (f"{m['name']} is unconverged." for m in outcome.molecules if m["doubts"])
    print(f"{name}: {time.perf_counter() - began:.0f} s", *doubted)
    if outcome.errors:
        raise SystemExit("\n".join(outcome.errors))
    return outcome.molecules


if __name__ == "__main__":
    run_one_of(__doc__, experiment, published, repeats, savings, perturbation, signs, solvent)
