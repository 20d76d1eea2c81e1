"""Writes the files of either refit."""

import dataclasses
from pathlib import Path
from typing import Any

from openff.toolkit import ForceField

from openff_ani.geometry import Floats
from openff_ml import __version__
from openff_ml.benchmarks.statistics import change
from openff_ml.forcefields import Outcome, credit
from openff_ml.pages import render_page
from openff_ml.refit.settings import RefitSettings
from openff_ml.storage import json_text, write_results

FORMAT_VERSION = 1
FORCE_FIELD, PAGE, DATA = "force-field.offxml", "refit.html", "refit.json"


def compare_errors(
    measure: str, unit: str, is_held_out: bool, average: Any, before: Floats, after: Floats
) -> dict[str, Any]:
    """Returns a row of a report, with an interval for the change in some average of errors."""
    return {
        "measure": measure,
        "unit": unit,
        "set": "held out" if is_held_out else "training",
        "n": len(before),
        "before": round(float(average(before)), 5),
        "after": round(float(average(after)), 5),
        "change": change(average, before, after),
    }


def write_refit(
    directory: Path, terms: str, force_field: ForceField, settings: RefitSettings, **found: Any
) -> Outcome:
    """Credits the refit of some terms in the force field, and writes it with its report."""
    credit(force_field, f"{terms} terms refitted")
    head = {"format_version": FORMAT_VERSION, "version": __version__, "terms": terms}
    report = head | {"settings": dataclasses.asdict(settings)} | found
    files = {
        FORCE_FIELD: force_field.to_string(),
        PAGE: render_page(f"refit/{PAGE}", report),
        DATA: json_text(report),
    }
    return Outcome(force_field, report, found["errors"], write_results(directory, files))
