"""Starts BespokeFit's servers with ``openff-ani``, and on loopback alone.

Its own executor opens Redis, with a well-known password, and its gateway on all interfaces.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from openff_ml.errors import InputError
from openff_ml.storage import claim

_LOOPBACK = "127.0.0.1"
_PACKAGE = "openff.bespokefit.executor.services"
_START_LIMIT_S = 180


@contextlib.contextmanager
def executor(directory: str | os.PathLike[str], n_qc_workers: int = 1) -> Iterator[None]:
    """Runs Redis, the workers and the gateway for the duration.

    Ports and passwords are those of BespokeFit's ``BEFLOW_`` variables, and the folder gets the
    logs and the database.
    """
    from openff.bespokefit.executor.services import current_settings
    from openff.bespokefit.executor.utilities.redis import expected_redis_config_version
    from redis import Redis

    settings, directory = current_settings(), Path(directory)
    environment = os.environ | {
        "BEFLOW_REDIS_ADDRESS": _LOOPBACK,
        "BEFLOW_QC_COMPUTE_WORKER": "openff_ml.hooks.bespokefit_worker",
        "BEFLOW_QC_COMPUTE_WORKER_N_CORES": "1",
        # Any more would be new processes, which lack our program.
        "BEFLOW_QC_COMPUTE_WORKER_N_TASKS": "1",
    }
    for port in (settings.BEFLOW_REDIS_PORT, settings.BEFLOW_GATEWAY_PORT):
        if _is_open(port):
            raise InputError(
                f"Port {port} is in use. Change BEFLOW_REDIS_PORT or BEFLOW_GATEWAY_PORT."
            )

    with claim(directory), contextlib.ExitStack() as stack:

        def start(name: str, *command: object, port: int = 0) -> None:
            log = stack.enter_context((directory / f"{name}.log").open("a"))
            process = subprocess.Popen(
                list(map(str, command)), cwd=directory, env=environment, stdout=log, stderr=log
            )
            stack.callback(_stop, process)
            deadline = time.monotonic() + _START_LIMIT_S
            while port and not _is_open(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise InputError(f"BespokeFit's {name} did not start. See {log.name}.")
                time.sleep(0.2)

        port, password = settings.BEFLOW_REDIS_PORT, settings.BEFLOW_REDIS_PASSWORD
        redis = ("--bind", _LOOPBACK, "--port", port, "--requirepass", password)
        start(
            "redis", "redis-server", *redis, "--dbfilename", "redis.db", "--save", 60, 1, port=port
        )
        with Redis(_LOOPBACK, port, settings.BEFLOW_REDIS_DB, password) as database:
            database.setnx("openff-bespokefit:redis-version", expected_redis_config_version())
        for name, module, n_workers in (
            ("fragmenter", settings.BEFLOW_FRAGMENTER_WORKER, 1),
            ("qcgenerator", environment["BEFLOW_QC_COMPUTE_WORKER"], n_qc_workers),
            ("optimizer", settings.BEFLOW_OPTIMIZER_WORKER, 1),
        ):
            celery = (sys.executable, "-m", "celery", "--app", f"{module}:celery_app", "worker")
            start(name, *celery, "--hostname", name, "--concurrency", n_workers, "-l", "INFO")
        port = settings.BEFLOW_GATEWAY_PORT
        uvicorn = (sys.executable, "-m", "uvicorn", f"{_PACKAGE}.gateway:app")
        start("gateway", *uvicorn, "--host", _LOOPBACK, "--port", port, port=port)
        yield


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_LOOPBACK, port)) == 0


def _stop(process: "subprocess.Popen[bytes]") -> None:
    # Celery takes a second signal as the order not to wait for its tasks.
    for order in (signal.SIGTERM, signal.SIGQUIT, signal.SIGKILL):
        process.send_signal(order)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
            return


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give the folder for BespokeFit's database and logs.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), executor(sys.argv[1], os.cpu_count() or 1):
            print("BespokeFit is ready. Stop it with Ctrl-C.", flush=True)
            signal.pause()
    except InputError as error:
        sys.exit(f"error: {error}")
