"""Reads a file of properties, whichever form it has."""

from pathlib import Path

from openff_ml.errors import InputError
from openff_ml.properties.evaluator_json import json_entries
from openff_ml.properties.records import Property, to_property
from openff_ml.properties.rows import MEASURED, table_entries
from openff_ml.text_files import read_text

MAX_PROPERTIES = 100_000


def is_json(path: Path) -> bool:
    """Says by its name whether a file is a data set in JSON."""
    return path.name.lower().removesuffix(".gz").endswith(".json")


def read_properties(path: Path, column: str = MEASURED) -> tuple[list[Property], list[str]]:
    """Returns the properties of a file, and a message for each record that cannot be used.

    Args:
        path: Evaluator's JSON or CSV, the JSON of Sage's data sets, or a table of SMILES and
            solvation free energies, in kcal/mol unless their heading says kJ.
        column: A pattern for the heading of those free energies.

    Raises:
        InputError: If no record can be used.
    """
    text = read_text(path)
    entries = json_entries(path, text) if is_json(path) else table_entries(path, text, column)
    properties, errors = [], []
    for place, parse in entries:
        where = f"{path}, {place}"
        try:
            properties.append(to_property(where, parse()))
        except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
            errors.append(f"{where}: {f'it has no {error}.' if type(error) is KeyError else error}")
        if len(properties) + len(errors) > MAX_PROPERTIES:
            raise InputError(f"{path}: it is over the limit of {MAX_PROPERTIES:,} records.")
    if not properties:
        raise InputError("\n".join(errors[:20]) or f"{path}: it holds no properties.")
    return properties, errors
