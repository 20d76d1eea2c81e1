"""Chooses where OpenMM runs. Small boxes gain little from threads, so a job gets one core."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

import openmm

_CORES_FOLDER = "/sys/devices/system/cpu"
_claims = threading.local()


@functools.cache
def fastest_platform() -> tuple[Any, dict[str, str]]:
    """Returns the fastest platform that works here, and its properties."""
    os.environ["OPENMM_CPU_THREADS"] = "1"  # PME ignores the property
    probe = openmm.System()
    probe.addParticle(1.0)
    platforms = map(openmm.Platform.getPlatform, range(openmm.Platform.getNumPlatforms()))
    for platform in sorted(platforms, key=lambda platform: -platform.getSpeed()):
        wanted = {"Threads": "1", "Precision": "mixed"}
        properties = {k: v for k, v in wanted.items() if k in platform.getPropertyNames()}
        with contextlib.suppress(openmm.OpenMMException):  # a GPU's plugin loads without the GPU
            openmm.Context(probe, openmm.VerletIntegrator(1.0), platform, properties)
            return platform, properties
    raise OSError("OpenMM has no platform that works.")


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """On Linux, keeps this thread and those that it starts on one core, its own if one is free.

    The CPU platform hands each step among several threads. Waking those on idle cores is slow, and
    so is letting them preempt one another.
    """
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux" and fastest_platform()[0].getName() == "CPU":
            with contextlib.suppress(OSError):  # a container may forbid it
                cores, policy = os.sched_getaffinity(0), os.sched_getscheduler(0)
                os.sched_setaffinity(0, {_own_core(cores)})
                stack.callback(os.sched_setaffinity, 0, cores)
                if policy == os.SCHED_OTHER:
                    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                    stack.callback(os.sched_setscheduler, 0, policy, os.sched_param(0))
        yield


def _own_core(cores: set[int]) -> int:
    """Returns the core that this thread has claimed, or the present one if none is free.

    A claim lasts for good, as PME's FFT threads outlive the first job and stay on its core.
    """
    import fcntl

    if getattr(_claims, "core", None) in cores:
        return int(_claims.core)
    present = max(int(ctypes.CDLL(None).sched_getcpu()), 0)
    for core in (present, *sorted(cores)):
        # A lock on the kernel's own folder for a core needs no file, and ends with the process.
        with contextlib.suppress(OSError), contextlib.ExitStack() as attempt:
            folder = os.open(f"{_CORES_FOLDER}/cpu{core}", os.O_RDONLY)
            attempt.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            attempt.pop_all()
            _claims.core = core
            return core
    return present
