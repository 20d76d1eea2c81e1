"""Reads users' text files, within limits."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from openff_ml.errors import InputError

MAX_BYTES, MAX_LINES = 100_000_000, 5_000_000

_Parsed = TypeVar("_Parsed")


def read_text(path: Path) -> str:
    """Reads a UTF-8 file, which may be gzipped, with any line endings."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_BYTES // 10**6} MB.")
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file cannot be read: {error}") from None
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: the file is over the limit of {MAX_LINES:,} lines.")
    return text


def read_json_lines(path: Path, parse: Callable[[Any], _Parsed]) -> list[_Parsed]:
    """Parses each line of a file. A line that cannot be used is named, and skipped."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                rows.append(parse(json.loads(line)))
        except (ValueError, KeyError, TypeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            print(f"skipped: {path}, line {number}: {cause}", file=sys.stderr)
    if not rows:
        raise InputError(f"{path}: no line can be used. Each must be one whole JSON object.")
    return rows
