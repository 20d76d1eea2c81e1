"""The ``openff-ml`` command. Its modules import anything heavy only once a command runs."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from openff_ml import __version__
from openff_ml.cli import benchmark, charges, hydration, parameterize, refit, scan, train
from openff_ml.errors import InputError


def make_parser() -> argparse.ArgumentParser:
    """Returns the parser of every command. Its result's ``run`` takes that result."""
    parser = argparse.ArgumentParser(
        prog="openff-ml",
        description="Force fields with graph-network charges and neural-potential torsions.",
    )
    parser.add_argument("--version", action="version", version=f"openff-ml {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (parameterize, scan, charges, hydration, refit, benchmark, train):
        module.add_command(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    options = make_parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except (InputError, OSError, ModuleNotFoundError) as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        return 1
    except BrokenExecutor:
        cause = "a worker process died, perhaps for lack of memory"
        print(f"error: {cause}. Run the same command again to resume.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to resume.", file=sys.stderr)
        return 130
