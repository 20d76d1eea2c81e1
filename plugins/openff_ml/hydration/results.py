"""The files of a finished solvation run."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from openff_ml.errors import InputError
from openff_ml.hydration.settings import HydrationSettings
from openff_ml.pages import render_page
from openff_ml.storage import json_text
from openff_ml.tables import as_text, csv_lines
from openff_ml.text_files import read_text

FORMAT_VERSION = 1
TABLE, PAGE, DATA = "hydration.csv", "hydration.html", "hydration.json"
FORCE_FIELD = "hydration-force-field.offxml"
CONVENTION = "G(solution) - G(gas) at equal concentrations"

_COLUMNS = ("name", "smiles", "dg_kcal_mol", "uncertainty_kcal_mol", "status", "convention")


class Finished(NamedTuple):
    """A run's settings, its force field as XML, and its results by SMILES."""

    settings: HydrationSettings
    force_field: str
    molecules: dict[str, dict[str, Any]]


def render_results(report: dict[str, Any]) -> dict[str, str]:
    """Returns the files of a run by name."""
    rows = [
        (as_text(m["name"]), m["smiles"], m["dg"], m["uncertainty"], status(m), CONVENTION)
        for m in report["molecules"]
    ]
    return {
        DATA: json_text(report, indent=None),
        TABLE: csv_lines([_COLUMNS, *rows]),
        PAGE: render_page(f"hydration/{PAGE}", report, status=status),
    }


def status(molecule: dict[str, Any]) -> str:
    """Says in a word whether a result can be trusted."""
    return "unconverged" if molecule["doubts"] else "converged"


def read_finished(folder: Path) -> Finished:
    """Reads the folder of a run, or raises `InputError`."""
    try:
        report = json.loads(read_text(folder / DATA))
        if report["format_version"] > FORMAT_VERSION:
            raise ValueError("it needs a newer openff-ml")
        molecules = {molecule["smiles"]: molecule for molecule in report["molecules"]}
        settings = HydrationSettings(**report["settings"])
        return Finished(settings, read_text(folder / FORCE_FIELD), molecules)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a finished hydration run: {error}") from None
