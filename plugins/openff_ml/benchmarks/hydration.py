"""Compares solvation free energies with experiment."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from openff_ani.units import KJ_PER_KCAL
from openff_ml.benchmarks.groups import functional_groups
from openff_ml.benchmarks.statistics import agreement
from openff_ml.errors import InputError
from openff_ml.hydration.planning import solvent_smiles
from openff_ml.hydration.settings import HydrationSettings
from openff_ml.pages import render_page
from openff_ml.properties.evaluator_json import to_evaluator_json
from openff_ml.properties.reading import is_json, read_properties
from openff_ml.properties.records import SOLVATION, Property
from openff_ml.properties.rows import CALCULATED
from openff_ml.readers import Record, canonical_smiles, from_smiles, read_records, smiles_record
from openff_ml.storage import claim, json_text, write_results
from openff_ml.tables import as_text, csv_lines

FORMAT_VERSION = 1
DATA, TABLE, PAGE, DATA_SET = "benchmark.json", "benchmark.csv", "benchmark.html", "estimated.json"
_KPA_PER_BAR = 100
_NEAR_IN_K = 2.0

Calculated = dict[str, tuple[float, float]]
"""A value and its uncertainty in kcal/mol, by SMILES."""


def choose_measurements(
    table: Path, settings: HydrationSettings, subset: Path | None = None, sample: int | None = None
) -> tuple[list[Property], list[str]]:
    """Returns the measurements to reproduce, and a message for each record that is left out.

    Args:
        table: Any file that `read_properties` takes.
        settings: Those of the simulations. Measurements in other conditions are left out.
        subset: A file of molecules, or a data set in JSON, to which to keep.
        sample: How many to draw at random.
    """
    properties, errors = read_properties(table)
    solvent, chosen = ((solvent_smiles(settings.solvent), 1.0),), []
    for p in properties:
        is_near = abs((p.temperature or settings.temperature) - settings.temperature) < _NEAR_IN_K
        if p.kind == SOLVATION and p.solvents in ((), solvent) and is_near:
            chosen.append(p)
        else:
            wanted = f"{settings.solvent} at {settings.temperature:g} K"
            errors.append(f"{p.where}: it is not a solvation free energy in {wanted}.")
    if subset:
        known, kept = {p.solute for p in chosen}, set()
        for record in _read_subset(subset):
            try:
                if (smiles := canonical_smiles(record.molecule())) not in known:
                    raise InputError(f"{table} has no value for it.")
                kept.add(smiles)
            except InputError as error:
                errors.append(f"{record.where}: {error}")
        chosen = [p for p in chosen if p.solute in kept]
    if sample:
        drawn = np.random.default_rng(0).permutation(len(chosen))[:sample]
        chosen = [chosen[k] for k in sorted(drawn)]
    if not chosen:
        raise InputError("\n".join(errors[:20]))
    return chosen, errors


def _read_subset(path: Path) -> list[Record]:
    if not is_json(path):
        return read_records(path)
    return [smiles_record(p.solute, p.where, p.name) for p in read_properties(path)[0]]


def read_calculated(path: Path) -> tuple[Calculated, list[str]]:
    """Reads a table such as ``hydration.csv``, and names each row that cannot be used."""
    found: Calculated = {}
    properties, errors = read_properties(path, CALCULATED)
    for p in properties:
        values = (p.value / KJ_PER_KCAL, (p.uncertainty or 0) / KJ_PER_KCAL)
        if found.setdefault(p.solute, values) != values:
            raise InputError(f"{p.where}: an earlier row gives {p.solute} another value.")
    return found, errors


def write_comparison(
    measured: Sequence[Property],
    calculated: Calculated,
    directory: Path,
    settings: HydrationSettings,
    description: str,
    errors: Sequence[str] = (),
) -> tuple[dict[str, Any], Path | None]:
    """Writes the benchmark's files for the measurements that have a calculated value.

    Returns:
        The contents of ``benchmark.json``, and where different, earlier results went.
    """
    if not (measured := [p for p in measured if p.solute in calculated]):
        raise InputError("No molecule has both a measured and a calculated value.")
    molecules: list[dict[str, Any]] = [
        {
            "name": p.name,
            "smiles": p.solute,
            "expt_kcal_mol": round(p.value / KJ_PER_KCAL, 3),
            "dg_kcal_mol": round(calculated[p.solute][0], 3),
            "uncertainty_kcal_mol": round(calculated[p.solute][1], 3),
            "groups": functional_groups(from_smiles(p.solute)),
        }
        for p in measured
    ]
    x, y, noise = (np.array([m[name] for m in molecules]) for name in list(molecules[0])[2:5])
    members = {
        group: np.array([group in m["groups"] for m in molecules])
        for group in sorted({group for m in molecules for group in m["groups"]})
    }
    report = {
        "format_version": FORMAT_VERSION,
        "description": description,
        "statistics": agreement(x, y),
        "rms_uncertainty": round(math.sqrt(np.mean(noise**2)), 3),
        "groups": {
            group: {"n": int(kept.sum())} | agreement(x[kept], y[kept], "rmse", "mean_error")
            for group, kept in members.items()
        },
        "molecules": molecules,
        "errors": list(errors),
    }
    rows = [(as_text(name), *rest, "; ".join(g)) for name, *rest, g in map(dict.values, molecules)]
    files = {
        DATA: json_text(report),
        TABLE: csv_lines([molecules[0], *rows]),
        PAGE: render_page("benchmarks/hydration.html", report),
        DATA_SET: to_evaluator_json(_estimated(p, calculated, settings) for p in measured),
    }
    with claim(directory):
        return report, write_results(directory, files)


def _estimated(measured: Property, calculated: Calculated, settings: HydrationSettings) -> Property:
    value, error = calculated[measured.solute]
    return measured._replace(
        solvents=((solvent_smiles(settings.solvent), 1.0),),
        temperature=settings.temperature,
        pressure=_KPA_PER_BAR * settings.pressure,
        value=KJ_PER_KCAL * value,
        uncertainty=KJ_PER_KCAL * error or None,
        source="calculated",
    )
