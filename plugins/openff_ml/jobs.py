"""Runs independent pieces of work in parallel, and caches each under a hash of its inputs."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import joblib
from tqdm import tqdm

from openff_ml.storage import Arrays, load_arrays, save_arrays


class Job(Protocol):
    """A frozen dataclass whose fields are everything that its result depends on."""

    def run(self) -> Arrays:
        """Does the work."""
        ...


def fingerprint(settings: Any) -> str:
    """Hashes the type and the fields, plain values or arrays, of a dataclass."""
    contents = [type(settings).__name__, dataclasses.asdict(settings)]
    text = json.dumps(contents, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def run_jobs(
    jobs: Sequence[Job],
    cache: Path | None,
    *,
    workers: int | None = None,
    progress: str | None = None,
) -> list[Arrays]:
    """Returns each job's result, running only those that the cache lacks.

    Args:
        jobs: The work, which is started in this order.
        cache: The folder for finished results, or None to keep none.
        workers: The number of processes; one for each core by default.
        progress: The label of a progress bar on standard error, or None for no bar.
    """
    paths = [cache / f"{fingerprint(job)}.npz" for job in jobs] if cache else []
    results = {i: found for i, path in enumerate(paths) if (found := load_arrays(path)) is not None}
    pending = [i for i in range(len(jobs)) if i not in results]
    if pending:
        n_jobs = min(workers or joblib.cpu_count(), len(pending))
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        finished = parallel(joblib.delayed(_numbered)(i, jobs[i].run) for i in pending)
        bar = tqdm(
            finished, progress, len(jobs), initial=len(results), disable=not progress, smoothing=0
        )
        for index, result in bar:
            if cache:
                save_arrays(paths[index], result)
            results[index] = result
    return [results[i] for i in range(len(jobs))]


def _numbered(index: int, run: Callable[[], Arrays]) -> tuple[int, Arrays]:
    return index, run()
