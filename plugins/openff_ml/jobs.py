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
        """Does the work. A result with an ``error`` is not cached, so it is tried again."""
        ...


def fingerprint(settings: Any) -> str:
    """Hashes the type and the fields, plain values or arrays, of a dataclass."""
    contents = [type(settings).__name__, dataclasses.asdict(settings)]
    text = json.dumps(contents, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Runner:
    """Where and how jobs run.

    Attributes:
        cache: The folder for finished results.
        workers: The number of processes; one for each core if None.
        progress: Whether to show progress on standard error.
    """

    cache: Path
    workers: int | None = None
    progress: bool = True

    def run(self, jobs: Sequence[Job], label: str) -> list[Arrays]:
        """Returns each job's result, starting in order those that the cache lacks."""
        paths = [self.cache / f"{fingerprint(job)}.npz" for job in jobs]
        found = ((i, load_arrays(path)) for i, path in enumerate(paths))
        results = {i: arrays for i, arrays in found if arrays is not None}
        pending = [i for i in range(len(jobs)) if i not in results]
        if pending:
            n_jobs = min(self.workers or joblib.cpu_count(), len(pending))
            parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
            finished = parallel(joblib.delayed(_numbered)(i, jobs[i].run) for i in pending)
            bar = tqdm(finished, label, len(jobs), initial=len(results), disable=not self.progress)
            for index, result in bar:
                if "error" not in result:
                    save_arrays(paths[index], result)
                results[index] = result
        return [results[i] for i in range(len(jobs))]


def _numbered(index: int, run: Callable[[], Arrays]) -> tuple[int, Arrays]:
    return index, run()
