"""Writes the files of either refit."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

from openff.toolkit import ForceField

from openff_ani.geometry import Floats
from openff_ml import __version__
from openff_ml.benchmarks.statistics import bootstrap
from openff_ml.pages import render_page
from openff_ml.refit.settings import RefitSettings
from openff_ml.storage import write_results

FORMAT_VERSION = 1
FORCE_FIELD, PAGE, DATA = "force-field.offxml", "refit.html", "refit.json"


class Refit(NamedTuple):
    """What a refit made.

    Attributes:
        force_field: The force field, as written.
        report: The contents of ``refit.json``.
        errors: A message for each file or record that was left out.
        earlier: The folder to which different, earlier results were copied, if there were any.
    """

    force_field: ForceField
    report: dict[str, Any]
    errors: list[str]
    earlier: Path | None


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
        "change": bootstrap(lambda x, y: average(y) - average(x), before, after),
    }


def write_refit(
    directory: Path, terms: str, force_field: ForceField, settings: RefitSettings, **found: Any
) -> Refit:
    """Credits the refit of some terms in the force field, and writes it with its report."""
    authors = [force_field.author, f"{terms} terms refitted by openff-ml {__version__}"]
    force_field.author = "; ".join(filter(None, authors))
    head = {"format_version": FORMAT_VERSION, "version": __version__, "terms": terms}
    report = head | {"settings": dataclasses.asdict(settings)} | found
    files = {
        FORCE_FIELD: force_field.to_string(),
        PAGE: render_page(f"refit/{PAGE}", report),
        DATA: json.dumps(report, indent=1, allow_nan=False) + "\n",
    }
    return Refit(force_field, report, found["errors"], write_results(directory, files))
