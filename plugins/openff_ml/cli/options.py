"""Options that several commands share."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError


def positive_integer(text: str) -> int:
    """Parses a count."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Adds the output folder, and where the work runs."""
    add_output_option(parser)
    add_workers_option(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers to use instead"
    )


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """Adds the output folder."""
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for results"
    )


def add_bespoke_options(parser: argparse.ArgumentParser) -> None:
    """Adds what `bespoke_settings` reads."""
    for name, metavar, meaning in (
        ("force_field", "OFFXML", "the base SMIRNOFF force field"),
        ("charge_method", "NAME", "the charge method"),
        ("reference", "NAME", "an ANI model, aimnet2, xtb, psi4 or PROGRAM/METHOD/BASIS"),
        ("n_points", "N", "the angles in a scan"),
    ):
        default = getattr(Settings, name)
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=type(default),
            default=default,
            metavar=metavar,
            help=f"{meaning} (default: %(default)s)",
        )


def bespoke_settings(options: argparse.Namespace) -> Settings:
    """Returns the settings of a scan or a fit."""
    try:
        return Settings(
            options.force_field, options.charge_method, options.reference, options.n_points
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    """Adds the number of processes."""
    parser.add_argument(
        "--workers", type=positive_integer, metavar="N", help="processes (default: one a core)"
    )


def add_quiet_option(parser: argparse.ArgumentParser) -> None:
    """Adds the switch for progress bars."""
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress bars")


def finish(earlier: Path | None, errors: Sequence[str]) -> int:
    """Says where earlier results went and what was left out, and returns the exit status."""
    if earlier:
        print(f"The folder's earlier results are now in {earlier}")
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0
