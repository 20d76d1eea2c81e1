"""Evaluator's CSV, and plain tables of SMILES and solvation free energies."""

import functools
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from openff_ml.errors import InputError
from openff_ml.properties.records import SOLVATION, Entries
from openff_ml.tables import NAME_HEADING, filled_lines, smiles_column, split_cells, split_headings

_VALUE_HEADING = re.compile(r"(\w+) value \((.*)\)")
_ERROR_HEADING = re.compile(r"uncertainty|error|err\b|std|sigma")
_NOT_A_VALUE = re.compile(rf"{_ERROR_HEADING.pattern}|reference|doi|source")
MEASURED, CALCULATED = r"(?<![a-z])exp", r"^dg|calc"


def table_entries(path: Path, text: str, column: str) -> Entries:
    """Yields the rows below the headings. In a plain table, ``column`` finds the values."""
    head, rest = filled_lines(text.split("\n"))
    for position, (_, line) in enumerate(head):
        delimiter, headings = split_headings(line)
        headings = [heading.lower() for heading in headings]
        if "component 1" in headings:
            parse: Any = _from_evaluator_row
        elif delimiter != " " and (smiles := smiles_column(path, headings)) is not None:
            columns = _plain_columns(path, headings, column) | {"smiles": headings[smiles]}
            parse = functools.partial(_from_plain_row, columns)
        else:
            continue
        for number, row in itertools.chain(head[position + 1 :], rest):
            if not row.lstrip().startswith("#"):
                cells = split_cells(row, delimiter)
                yield f"line {number}", functools.partial(_parse_row, parse, headings, cells)
        return
    raise InputError(
        f"{path}: it has no row of headings with 'smiles' or Evaluator's 'Component 1' among "
        "them, separated by commas, semicolons or tabs."
    )


def _parse_row(parse: Callable[..., Any], headings: list[str], cells: list[str]) -> Any:
    # A stray separator or a row that is cut short would move or trim a number unnoticed.
    if any(cells[len(headings) :]) or len(cells) < len("\t".join(headings).strip().split("\t")):
        raise InputError(
            f"it has {len(cells)} cells, and there are {len(headings)} headings. Look for a stray "
            "or missing separator, or a line break in a cell."
        )
    return parse(dict(zip(headings, cells, strict=False)))


def _from_evaluator_row(row: dict[str, str]) -> dict[str, Any]:
    values = [m for heading in row if row[heading] and (m := _VALUE_HEADING.fullmatch(heading))]
    if len(values) != 1:
        raise InputError(
            f"it has {len(values)} values, and needs one, headed like 'Density Value (g / ml)'."
        )
    (heading, kind, unit), n = (values[0][0], *values[0].groups()), len(row)
    return {
        "id": row.get("id"),
        "property_type": kind,
        "phase": row.get("phase") or "liquid",
        "temperature": row["temperature (k)"],
        "pressure": row["pressure (kpa)"],
        "components": [
            {
                "smiles": row[f"component {k}"],
                "mole_fraction": row.get(f"mole fraction {k}"),
                "exact_amount": row.get(f"exact amount {k}"),
            }
            for k in range(1, n)
            if row.get(f"component {k}")
        ],
        "value": row[heading],
        "unit": unit.replace("kj", "kJ"),  # the headings are in lower case by now
        "std_error": row.get(heading.replace(" value ", " uncertainty ")),
        "doi": row.get("source"),
    }


def _plain_columns(path: Path, headings: list[str], column: str) -> dict[str, str]:
    values = [h for h in headings if re.search(column, h) and not _NOT_A_VALUE.search(h)]
    if len(values) != 1:
        example = "expt_dg_kcal_mol" if column == MEASURED else "dg_kcal_mol"
        raise InputError(
            f"{path}: it needs one column of free energies, with a heading such as {example}, "
            f"and has {' and '.join(values) or 'none'}."
        )
    names = [h for h in headings if "name" in h] or [*filter(NAME_HEADING.fullmatch, headings), ""]
    errors = [h for h in headings if _ERROR_HEADING.search(h)]
    errors = [h for h in errors if re.search(column, h) or len(errors) == 1]
    return {"name": names[0], "value": values[0], "error": errors[0] if errors else ""}


def _from_plain_row(columns: dict[str, str], row: dict[str, str]) -> dict[str, Any]:
    row = row | {"": ""}
    return {
        "id": row[columns["name"]],
        "property_type": SOLVATION,
        "components": [{"smiles": row[columns["smiles"]], "exact_amount": 1}],
        "value": row[columns["value"]],
        "unit": "kJ / mol" if "kj" in columns["value"] else "kcal / mol",
        "std_error": row[columns["error"]],
    }
