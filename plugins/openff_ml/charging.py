"""Charges the molecules of users' files, and writes them to another."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rdkit import rdBase

from openff_gnncharges.graph import to_graph
from openff_gnncharges.predict import Method, load_method
from openff_ml.charge_files import FORMATS, Charged
from openff_ml.errors import InputError
from openff_ml.readers import Record, read_sources
from openff_ml.storage import write_files

_RECORDS_PER_JOB = 250
_WORTH_WORKERS = 1500  # records; fewer take less time than starting processes does


class Charging(NamedTuple):
    """How many molecules were written, and a message for each input or record that was not."""

    n_charged: int
    errors: list[str]


def charge_files(
    sources: Sequence[str | os.PathLike[str]],
    output: Path,
    method: Method = "gnn-am1bcc",
    workers: int | None = None,
) -> Charging:
    """Writes every molecule that can be charged, in the format of the output's suffix.

    Raises:
        InputError: If there is none, or the method or output cannot be used. Nothing is written.
    """
    suffix = output.suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"{output}: the name must end in one of {' '.join(FORMATS)}.")
    if output.exists() and any(os.path.exists(s) and output.samefile(s) for s in sources):
        raise InputError(f"{output}: this is also an input. Choose another name.")
    try:
        load_method(method)
    except ValueError as error:
        raise InputError(str(error)) from None
    records, errors = read_sources(sources)

    work = functools.partial(_charge, method=method, suffix=suffix)
    if len(records) < _WORTH_WORKERS or workers == 1:
        results = work(records)
    else:
        from openff_ml.jobs import Runner, batches

        parts = Runner(Path(), workers).map(work, batches(records, _RECORDS_PER_JOB), "Charging")
        results = [result for part in parts for result in part]
    errors += [result for result in results if isinstance(result, str)]
    done = [result for result in results if not isinstance(result, str)]
    if not done:
        raise InputError("\n".join(errors))
    layout, pieces = FORMATS[suffix], [piece for result in done for piece in result]
    body = "".join(dict.fromkeys(pieces) if layout.is_a_set else pieces)
    write_files({output: f"{layout.header}{body}{layout.footer}".encode()})
    return Charging(len(done), errors)


def _charge(records: Sequence[Record], method: Method, suffix: str) -> list[list[str] | str]:
    """Returns each record's pieces of the file, or else its error."""
    model = load_method(method)
    results: list[list[str] | str] = []
    for record in records:
        try:
            molecule = record.molecule(keep_isotopes=True)
            (charges,) = model.predict([model.prepare(to_graph(molecule))])
            with rdBase.BlockLogs():
                item = Charged(record, molecule, charges, model.card["name"])
                results.append(FORMATS[suffix].pieces(item))
        except ValueError as error:
            results.append(f"{record.where}: {error}")
    return results
