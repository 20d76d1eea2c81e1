"""Options that several commands share."""

import argparse
from pathlib import Path


def positive_integer(text: str) -> int:
    """Parses a count."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Adds the output folder and the number of processes."""
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for results"
    )
    add_workers_option(parser)


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    """Adds the number of processes."""
    parser.add_argument(
        "--workers", type=positive_integer, metavar="N", help="processes (default: one a core)"
    )
