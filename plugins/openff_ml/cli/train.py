"""``openff-ml train charges`` and ``openff-ml train ani``."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from openff_ml.cli.options import add_exclude_option, add_run_options, add_set_option, read_excluded
from openff_ml.errors import InputError
from openff_ml.settings import apply_settings
from openff_ml.training.settings import AniRecipe, ChargeRecipe


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    parser = commands.add_parser("train", help="label molecules and train a model on them")
    models = parser.add_subparsers(title="models", metavar="MODEL", required=True)

    charges = _add_model(models, "charges", "train the charge methods on AM1 and ESP labels", "+")
    _add_files(charges, "--table", "more AM1-BCC labels: JSON lines with mapped_smiles and charges")
    _add_files(charges, "--esp-records", "more potentials: JSON lines of Recharge's ESP records")
    charges.add_argument(
        "--known", type=Path, metavar="DIR", help="an earlier run's folder, whose labels to use"
    )
    charges.add_argument("--sweep", action="store_true", help="sweep the hyperparameters first")
    charges.add_argument("--labels-only", action="store_true", help="stop before any fit")
    charges.set_defaults(run=_train_charges)

    ani = _add_model(models, "ani", "train or fine-tune an ANI ensemble", "*")
    _add_files(ani, "--labels", "labelled conformers: extended XYZ, in eV and Å")
    ani.add_argument(
        "--start",
        default="ani8",
        metavar="MODEL",
        help="the ensemble to start from, or xavier for random weights (default: %(default)s)",
    )
    ani.add_argument(
        "--reference",
        default=AniRecipe.reference,
        metavar="NAME",
        help="what labels MOLECULES: aimnet2, wb97x-d, or any reference of parameterize "
        "(default: %(default)s)",
    )
    ani.set_defaults(run=_train_ani)


def _add_model(models: Any, name: str, summary: str, n_files: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = models.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "files", nargs=n_files, type=Path, metavar="MOLECULES", help="SMILES or SDF files"
    )
    add_run_options(parser)
    add_exclude_option(parser)
    add_set_option(parser, "n_steps=2000", "docs/training.md")
    return parser


def _add_files(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=Path, action="append", default=[], metavar="FILE", help=meaning)


def _read_inputs(options: argparse.Namespace) -> tuple[list[str], frozenset[str]]:
    from openff_ml.readers import read_records

    smiles = set()
    for path in options.files:
        for record in read_records(path):
            try:
                smiles.add(record.smiles())
            except InputError as error:
                print(f"skipped: {record.where}: {error}", file=sys.stderr)
    return sorted(smiles), read_excluded(options)


def _runner(options: argparse.Namespace) -> Any:
    from openff_ml.jobs import Runner

    return Runner(options.output / "cache", options.workers, scheduler=options.scheduler)


def _train_charges(options: argparse.Namespace) -> int:
    from openff_gnncharges.training.fitting import FitSettings
    from openff_ml.training.charges import ChargeInputs, train_charges

    recipe, settings = apply_settings(options.set, ChargeRecipe(), FitSettings())
    inputs = ChargeInputs(*_read_inputs(options), options.table, options.esp_records, options.known)
    validation = train_charges(
        inputs,
        recipe,
        settings,
        options.output,
        _runner(options),
        sweep=options.sweep,
        labels_only=options.labels_only,
    )
    print(f"Results: {options.output}\nValidation: {json.dumps(validation, indent=2)}")
    return 0


def _train_ani(options: argparse.Namespace) -> int:
    if not options.files and not options.labels:
        raise InputError("Give MOLECULES to label, or --labels, or both.")
    from openff_ani.training.fitting import FitSettings
    from openff_ml.training.ani import AniInputs, train_ani

    recipe = AniRecipe(reference=options.reference)
    recipe, settings = apply_settings(options.set, recipe, FitSettings())
    start = None if options.start.lower() == "xavier" else options.start
    inputs = AniInputs(*_read_inputs(options), options.labels, start)
    validation = train_ani(inputs, recipe, settings, options.output, _runner(options))
    print(f"Model: {options.output / 'model'}\nValidation: {json.dumps(validation, indent=2)}")
    return 0
