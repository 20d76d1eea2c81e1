"""Splits the tables that people save, and writes CSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from openff_ml.errors import InputError

_MOST_TITLE_ROWS = 10
_SMILES_HEADING = re.compile(r"(.*[\s_-])?(cx|canonical|isomeric)?smiles([\s_-].*)?", re.IGNORECASE)
NAME_HEADING = re.compile(r"(.*[\s_-])?(name|title|id)|ligand|compound|molecule", re.IGNORECASE)


def filled_lines(lines: Iterable[str]) -> tuple[list[tuple[int, str]], Iterator[tuple[int, str]]]:
    """Numbers the lines that are not empty. The first few, which may be headings, come apart."""
    rows = ((k, line) for k, line in enumerate(lines, 1) if line.strip(' \t,;"'))
    return list(itertools.islice(rows, _MOST_TITLE_ROWS)), rows


def split_headings(line: str) -> tuple[str, list[str]]:
    """Returns the commonest separator of a line, and its cells."""
    delimiter = max("\t,;", key=line.count) if re.search("[\t,;]", line) else " "
    return delimiter, split_cells(line.lstrip("# "), delimiter)


def smiles_column(path: object, headings: Sequence[str]) -> int | None:
    """Finds the molecules among some headings, and refuses to guess between several."""
    found = {k: text.lower() for k, text in enumerate(headings) if _SMILES_HEADING.fullmatch(text)}
    for pattern in ("smiles", "isomeric.?smiles", ".*"):
        if len(columns := [k for k, text in found.items() if re.fullmatch(pattern, text)]) == 1:
            return columns[0]
    if found:
        names = " and ".join(headings[k] for k in found)
        raise InputError(f"{path}: it has the columns {names}. Call just one of them smiles.")
    return None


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
