"""Runs independent pieces of work in parallel, and caches each under a hash of its inputs."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import joblib
import numpy as np
from joblib.externals import loky
from tqdm import tqdm

from openff_ml.errors import InputError
from openff_ml.storage import Arrays, load_arrays, save_arrays
from openff_ml.threads import ONE_THREAD

_CONNECTION_TIMEOUT_S = 10
_IDLE_TIMEOUT_S = 300  # ends the workers of a process that was killed
_Result = TypeVar("_Result")


class Job(Protocol):
    """A frozen dataclass whose fields are everything that its result depends on."""

    def run(self) -> Arrays:
        """Does the work. A result with an ``error`` is not cached, so it is tried again."""
        ...


Chain = Generator[Job, Arrays, _Result]
"""Yields jobs, each of which may depend on the results that it is sent, and returns a value."""


class JobError(ValueError):
    """A job of a `Chain` gave an ``error``. It is raised where the job was yielded."""


def fingerprint(*inputs: Any) -> str:
    """Hashes plain values, arrays, and dataclasses of these with their types."""

    def spell(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return [type(value).__name__, vars(value)]
        array = np.asarray(value, order="C")
        return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]

    text = json.dumps(inputs[0] if len(inputs) == 1 else inputs, sort_keys=True, default=spell)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Runner:
    """Where and how jobs run.

    Attributes:
        cache: The folder for finished results. Only this process reads and writes it.
        workers: The number of local processes; one for each core if None.
        progress: Whether to show progress on standard error.
        scheduler: The address of a Dask scheduler whose workers to use in place of local ones.
    """

    cache: Path
    workers: int | None = None
    progress: bool = True
    scheduler: str | None = None

    def run(self, jobs: Sequence[Job], label: str) -> list[Arrays]:
        """Returns each job's result, starting in order those that the cache lacks."""
        paths = [self._path(job) for job in jobs]
        found = ((i, load_arrays(path)) for i, path in enumerate(paths))
        results = {i: arrays for i, arrays in found if arrays is not None}
        pending = {i: job.run for i, job in enumerate(jobs) if i not in results}
        for index, result in self._finish(pending, label, len(jobs)):
            if "error" not in result:
                save_arrays(paths[index], result)
            results[index] = result
        return [results[i] for i in range(len(jobs))]

    def map(
        self, function: Callable[[Any], _Result], items: Sequence[Any], label: str
    ) -> list[_Result]:
        """Applies a function to each item, for work that is too quick to be worth caching."""
        calls = {i: functools.partial(function, item) for i, item in enumerate(items)}
        results = dict(self._finish(calls, label, len(items)))
        return [results[i] for i in range(len(items))]

    def follow(self, chains: Sequence[Chain[_Result]]) -> Iterator[tuple[int, _Result]]:
        """Runs as many chains at once as there are workers, and yields each one's index and value.

        A chain's earlier jobs come from the cache, so it resumes where it stopped.
        """
        waiting = list(reversed(range(len(chains))))
        running: dict[concurrent.futures.Future[Arrays], tuple[int, Path]] = {}
        with contextlib.ExitStack() as stack:
            executor, count_workers = self._open(stack)

            def advance(index: int, result: Any) -> Iterator[tuple[int, _Result]]:
                try:
                    while True:
                        if result and "error" in result:
                            job = chains[index].throw(JobError(result["error"]))
                        else:
                            job = chains[index].send(result)
                        if (result := load_arrays(path := self._path(job))) is None:
                            running[executor.submit(job.run)] = index, path
                            return
                except StopIteration as end:
                    yield index, end.value

            while waiting or running:
                if waiting and len(running) < count_workers():
                    yield from advance(waiting.pop(), None)
                    continue
                done = concurrent.futures.wait(running, return_when="FIRST_COMPLETED").done
                for future in done:
                    (index, path), result = running.pop(future), future.result()
                    if "error" not in result:
                        save_arrays(path, result)
                    yield from advance(index, result)

    def _open(self, stack: contextlib.ExitStack) -> tuple[Any, Callable[[], int]]:
        if self.scheduler:
            client = stack.enter_context(_connect(self.scheduler))
            return client.get_executor(pure=False), lambda: sum(client.nthreads().values()) or 1
        # Even one worker gets its own process, so that a simulation cannot change the caller's.
        n_workers = self.workers or joblib.cpu_count()
        executor = loky.ProcessPoolExecutor(n_workers, timeout=_IDLE_TIMEOUT_S, env=ONE_THREAD)
        stack.callback(executor.shutdown, kill_workers=True)
        return executor, lambda: n_workers

    def _path(self, job: Job) -> Path:
        return self.cache / f"{fingerprint(job)}.npz"

    def _finish(
        self, calls: Mapping[int, Callable[[], _Result]], label: str, total: int
    ) -> Iterator[tuple[int, _Result]]:
        if not calls:
            return
        with contextlib.ExitStack() as stack:
            if self.scheduler:
                # Not through joblib, which would work here if a cluster had just one worker.
                submit = self._open(stack)[0].submit
                futures = [submit(_numbered, *call) for call in calls.items()]
                finished = (future.result() for future in concurrent.futures.as_completed(futures))
            else:
                n_jobs = min(self.workers or joblib.cpu_count(), len(calls))
                parallel = joblib.Parallel(
                    n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None
                )
                finished = parallel(joblib.delayed(_numbered)(*call) for call in calls.items())
            done = total - len(calls)
            yield from tqdm(finished, label, total, initial=done, disable=not self.progress)


def batches(items: Sequence[_Result], size: int) -> list[tuple[_Result, ...]]:
    """Cuts a sequence into pieces of a size, of which the last may fall short."""
    return [tuple(items[i : i + size]) for i in range(0, len(items), size)]


@contextlib.contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ModuleNotFoundError:
        raise InputError("A scheduler needs Dask: conda install -c conda-forge dask") from None
    try:
        client = Client(address, timeout=_CONNECTION_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers here: {error}") from None
    with client:
        if not client.nthreads():
            tqdm.write(f"Waiting for a worker to join {address}.", sys.stderr)
            client.wait_for_workers(1)
        try:
            yield client
        except KilledWorker:  # Dask has tried the job on several workers by now
            raise concurrent.futures.BrokenExecutor(address) from None
        except (concurrent.futures.CancelledError, CommClosedError):
            raise ConnectionError(
                f"{address}: the Dask scheduler was lost. Run the same command again to resume."
            ) from None


def _numbered(index: int, run: Callable[[], _Result]) -> tuple[int, _Result]:
    return index, run()
