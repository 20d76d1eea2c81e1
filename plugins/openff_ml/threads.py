"""Keeps numerical libraries to one thread, where more would take cores and gain little."""

import contextlib
import sys
from collections.abc import Iterator

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
"""Environment variables, for a process that has yet to load those libraries."""


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Limits torch for a while, if it has been imported."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
