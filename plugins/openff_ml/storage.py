"""Writes results so that a crash, a full disk or a second run cannot damage earlier ones."""

import io
import json
import os
import time
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import NDArray

from openff_ml.errors import InputError

FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]


def json_text(report: Mapping[str, Any], indent: int | None = 1) -> str:
    """Returns a report as JSON that any parser reads, and so with no NaN."""
    return json.dumps(report, indent=indent, allow_nan=False) + "\n"


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes every file in full before any of them replaces an earlier one."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in contents}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OSError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()


def write_results(directory: Path, files: Mapping[str, str]) -> Path | None:
    """Writes a command's results. If the first differs from the folder's, those are kept too.

    Returns:
        The folder to which earlier results were copied, if they were.
    """
    name, text = next(iter(files.items()))
    old, earlier = directory / name, None
    if old.exists() and old.read_bytes() != text.encode():
        stamp = time.strftime("%Y-%m-%d-%H%M%S", time.localtime(old.stat().st_mtime))
        earlier = directory / "earlier" / stamp
        while earlier.exists():
            earlier = earlier.with_name(f"{earlier.name}+")
        kept = (name for name in files if (directory / name).exists())
        write_files({earlier / name: (directory / name).read_bytes() for name in kept})
    write_files({directory / name: text.encode() for name, text in files.items()})
    return earlier


def save_arrays(path: Path, arrays: Arrays, *, compress: bool = False) -> None:
    """Writes named arrays atomically as an ``.npz`` file."""
    buffer = io.BytesIO()
    save: Any = np.savez_compressed if compress else np.savez
    save(buffer, format_version=FORMAT_VERSION, **arrays)
    write_files({path: buffer.getvalue()})


def load_arrays(path: Path) -> Arrays | None:
    """Reads what `save_arrays` wrote, or returns None if it is missing or cut off."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None
    if arrays.pop("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: this file needs a newer openff-ml.")
    return arrays


@contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Makes an output folder, and keeps other runs out of it for the duration."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(directory / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{directory}: another run is writing to this folder.") from None
    except OSError as error:
        raise InputError(f"{directory}: cannot be the output folder: {error.strerror}.") from None
    with lock:
        yield
