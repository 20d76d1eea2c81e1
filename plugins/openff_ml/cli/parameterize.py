"""``openff-ml parameterize``."""

import argparse
from typing import Any

from openff_ml.cli.options import (
    add_bespoke_options,
    add_quiet_option,
    add_run_options,
    bespoke_settings,
    finish,
    run_arguments,
)

_OUTCOMES = {
    "fitted": "fitted",
    "kept": "kept the base terms",
    "uncovered": "not covered by the reference",
    "untrusted": "with a scan that cannot be trusted",
    "failed": "failed",
}


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    summary = "make a force field with charges and fitted torsions for some ligands"
    parser = commands.add_parser("parameterize", help=summary, description=summary.capitalize())
    parser.add_argument(
        "ligands", nargs="+", metavar="LIGANDS", help="SDF, MOL or SMILES files, or SMILES strings"
    )
    add_run_options(parser)
    add_bespoke_options(parser)
    add_quiet_option(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from openff_ml.bespoke.pipeline import FORCE_FIELD, PAGE, parameterize

    outcome = parameterize(
        options.ligands, settings=bespoke_settings(options), **run_arguments(options)
    )
    summary = outcome.report["summary"]
    counts = [
        f"{n} {words}" for key, words in _OUTCOMES.items() if (n := summary["bonds"].get(key))
    ]
    print(f"Ligands: {summary['ligands']}. Rotatable bonds: {', '.join(counts) or 'none'}.")
    print(f"Force field: {options.output / FORCE_FIELD}\nReport: {options.output / PAGE}")
    return finish(outcome.earlier, outcome.errors)
