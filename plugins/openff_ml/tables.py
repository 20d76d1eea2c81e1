"""Splits the tables that people save, and writes CSV."""

import csv
import io
import re
from collections.abc import Iterable

SMILES_HEADING = re.compile(r"(.*[\s_-])?(cx)?smiles([\s_-].*)?", re.IGNORECASE)
NAME_HEADING = re.compile(r"(.*[\s_-])?(name|title|id)|ligand|compound|molecule", re.IGNORECASE)


def filled_lines(lines: Iterable[str]) -> list[tuple[int, str]]:
    """Returns the number and the text of each line that holds more than separators."""
    return [(k, line) for k, line in enumerate(lines, 1) if line.strip(' \t,;"')]


def split_headings(line: str) -> tuple[str, list[str]]:
    """Returns the commonest separator of a line, and its cells."""
    delimiter = max("\t,;", key=line.count) if re.search("[\t,;]", line) else " "
    return delimiter, split_cells(line.lstrip("# "), delimiter)


def split_cells(line: str, delimiter: str) -> list[str]:
    """Returns a line's cells, without their quotes and outer spaces."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t")) else cell


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Returns rows as text."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()
