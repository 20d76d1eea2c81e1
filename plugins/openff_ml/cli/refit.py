"""``openff-ml refit vdw`` and ``openff-ml refit valence``."""

import argparse
from pathlib import Path
from typing import Any

from openff_ml.cli.options import (
    add_exclude_option,
    add_force_field_options,
    add_quiet_option,
    add_run_options,
    add_set_option,
    finish,
    read_excluded,
    run_arguments,
)
from openff_ml.refit.settings import ValenceSettings, VdwSettings
from openff_ml.settings import apply_settings


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    parser = commands.add_parser("refit", help="refit a whole force field on our charges")
    kinds = parser.add_subparsers(title="terms", metavar="TERMS", required=True)

    vdw = _add_kind(
        kinds, "vdw", "fit σ and ε to densities and enthalpies of mixing", "max_boxes=40"
    )
    vdw.add_argument("data", nargs="+", type=Path, metavar="DATA", help="Evaluator's JSON or CSV")
    vdw.set_defaults(run=_vdw)

    valence = _add_kind(
        kinds, "valence", "fit bonds, angles and torsions to geometries and scans", "held_out=0"
    )
    valence.add_argument("data", nargs="*", type=Path, metavar="DATA", help="SDF files")
    valence.add_argument(
        "--scan",
        action="append",
        default=[],
        metavar="MOLECULES",
        help="a file or a SMILES whose rotatable bonds to scan with ani8, and to fit as well",
    )
    add_exclude_option(valence)
    valence.set_defaults(run=_valence)


def _add_kind(kinds: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = kinds.add_parser(name, help=summary, description=summary)
    add_run_options(parser)
    add_force_field_options(parser)
    add_set_option(parser, example, "docs/refit.md")
    parser.add_argument(
        "--forcebalance", action="store_true", help="write ForceBalance's inputs, and fit nothing"
    )
    add_quiet_option(parser)
    return parser


def _arguments(options: argparse.Namespace, kind: Any) -> dict[str, Any]:
    (settings,) = apply_settings(options.set, kind(options.force_field, options.charge_method))
    return run_arguments(options) | {"settings": settings, "inputs_only": options.forcebalance}


def _vdw(options: argparse.Namespace) -> int:
    from openff_ml.refit.vdw import refit_vdw

    return _summarise(refit_vdw(options.data, **_arguments(options, VdwSettings)), options.output)


def _valence(options: argparse.Namespace) -> int:
    from openff_ml.refit.valence import refit_valence

    arguments = _arguments(options, ValenceSettings) | {"exclude": read_excluded(options)}
    return _summarise(refit_valence(options.data, scan=options.scan, **arguments), options.output)


def _summarise(outcome: Any, directory: Path) -> int:
    from openff_ml.refit.forcebalance import FOLDER
    from openff_ml.refit.report import FORCE_FIELD, PAGE

    if isinstance(outcome, list):
        print(f"Run `ForceBalance optimize.in` in {directory / FOLDER}")
        return finish(None, outcome)
    print(*outcome.report["notes"], sep="\n")
    for row in outcome.report["scores"]:
        print("  {set}, {measure}: {before:.3g} to {after:.3g} {unit} ({n})".format(**row))
    print(f"Force field: {directory / FORCE_FIELD}\nReport: {directory / PAGE}")
    return finish(outcome.earlier, outcome.errors)
