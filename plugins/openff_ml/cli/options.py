"""Options that several commands share."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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


def run_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """Returns those options and ``--quiet`` as the Python functions take them."""
    where = {"workers": options.workers, "scheduler": options.scheduler}
    return {"directory": options.output, "progress": not options.quiet} | where


def add_force_field_options(parser: argparse.ArgumentParser) -> None:
    """Adds what `load_force_field` takes."""
    parser.add_argument(
        "--force-field",
        default=Settings.force_field,
        metavar="OFFXML",
        help="a SMIRNOFF force field (default: %(default)s)",
    )
    parser.add_argument(
        "--charge-method",
        metavar="NAME",
        help="the charge method (default: its own if that is one of ours, else gnn-am1bcc)",
    )


def add_set_option(parser: argparse.ArgumentParser, example: str, page: str) -> None:
    """Adds what `apply_settings` takes."""
    meaning = f"change a setting, such as {example}; {page} lists them"
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=meaning)


def add_exclude_option(parser: argparse.ArgumentParser) -> None:
    """Adds what `read_excluded` reads."""
    parser.add_argument(
        "--exclude", type=Path, metavar="FILE", help="InChIKeys, or first blocks, never to train on"
    )


def read_excluded(options: argparse.Namespace) -> frozenset[str]:
    """Returns the first block of each InChIKey to exclude."""
    from openff_ml.text_files import read_text

    keys = read_text(options.exclude).upper().split() if options.exclude else []
    return frozenset(key[:14] for key in keys)


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """Adds the output folder."""
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for results"
    )


def add_bespoke_options(parser: argparse.ArgumentParser) -> None:
    """Adds what `bespoke_settings` reads."""
    add_force_field_options(parser)
    for name, metavar, meaning in (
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
