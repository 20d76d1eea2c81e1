"""``openff-ml train charges`` and ``openff-ml train ani``."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from openff_ml.cli.options import add_run_options, positive_integer
from openff_ml.errors import InputError
from openff_ml.training.settings import AniRecipe, ChargeRecipe


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    parser = commands.add_parser("train", help="label molecules and train a model on them")
    models = parser.add_subparsers(title="models", metavar="MODEL", required=True)

    charges = _add_model(models, "charges", "train a charge network on AM1-BCC labels from MOPAC")
    charges.add_argument(
        "--table",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="more labels: JSON lines with mapped_smiles and charges",
    )
    charges.add_argument(
        "--known", type=Path, metavar="FILE", help="an earlier run's am1-labels.npz, to reuse"
    )
    _add_count(charges, "--molecules", ChargeRecipe.n_molecules, "molecules to label")
    _add_count(charges, "--steps", ChargeRecipe.n_steps, "batches to train on")
    charges.set_defaults(run=_train_charges)

    ani = _add_model(models, "ani", "train an ANI ensemble on labels from AIMNet2")
    ani.add_argument(
        "--start", required=True, metavar="MODEL", help="the ensemble whose members to start from"
    )
    _add_count(ani, "--draws", AniRecipe.n_draws, "molecules to sample with MMFF")
    _add_count(ani, "--relaxed-draws", AniRecipe.n_relaxed_draws, "and to relax with a first model")
    _add_count(ani, "--steps", AniRecipe.n_steps, "batches to train each member on")
    ani.set_defaults(run=_train_ani)


def _add_model(models: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = models.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="MOLECULES", help="SMILES or SDF files"
    )
    add_run_options(parser)
    parser.add_argument(
        "--exclude", type=Path, metavar="FILE", help="InChIKeys, or first blocks, never to train on"
    )
    return parser


def _add_count(parser: argparse.ArgumentParser, flag: str, default: int, meaning: str) -> None:
    parser.add_argument(
        flag,
        type=positive_integer,
        default=default,
        metavar="N",
        help=f"{meaning} (default: {default})",
    )


def _read_inputs(options: argparse.Namespace) -> tuple[list[str], frozenset[str]]:
    from openff_ml.readers import read_records, read_text

    smiles = set()
    for path in options.files:
        for record in read_records(path):
            try:
                smiles.add(record.smiles())
            except InputError as error:
                print(f"skipped: {record.where}: {error}", file=sys.stderr)
    keys = read_text(options.exclude).upper().split() if options.exclude else []
    return sorted(smiles), frozenset(key[:14] for key in keys)


def _finish(options: argparse.Namespace, validation: dict[str, Any]) -> int:
    print(f"Model: {options.output / 'model'}\nValidation: {json.dumps(validation, indent=2)}")
    return 0


def _train_charges(options: argparse.Namespace) -> int:
    from openff_ml.training.charges import train_charges

    recipe = ChargeRecipe(n_molecules=options.molecules, n_steps=options.steps)
    validation = train_charges(
        *_read_inputs(options),
        options.table,
        options.known,
        recipe,
        options.output,
        options.workers,
    )
    return _finish(options, validation)


def _train_ani(options: argparse.Namespace) -> int:
    from openff_ml.training.ani import train_ani

    recipe = AniRecipe(
        n_draws=options.draws, n_relaxed_draws=options.relaxed_draws, n_steps=options.steps
    )
    validation = train_ani(
        *_read_inputs(options), options.start, recipe, options.output, options.workers
    )
    return _finish(options, validation)
