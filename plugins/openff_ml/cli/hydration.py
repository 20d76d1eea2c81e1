"""``openff-ml hydration``."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

from openff_ml.cli.options import add_quiet_option, add_run_options, finish, run_arguments
from openff_ml.errors import InputError
from openff_ml.hydration.settings import HydrationSettings

_OPTIONS = (
    ("force_field", str, "OFFXML", "a SMIRNOFF force field"),
    (
        "charge_method",
        str,
        "NAME",
        "one of ours, or force-field to keep any other that it has "
        "(default: its own if that is ours, else gnn-am1bcc)",
    ),
    ("solvent", str, "SMILES", "the solvent"),
    ("temperature", float, "K", "the temperature"),
    ("pressure", float, "BAR", "the pressure"),
    ("uncertainty", float, "KCAL", "the standard error at which to stop, in kcal/mol"),
    ("max_ns", float, "NS", "the most dynamics for one molecule"),
    ("seed", int, "N", "another gives an independent repeat"),
    ("timestep", float, "FS", "the time step"),
    ("cutoff", float, "NM", "the cutoff (default: 0.7 in water, else the force field's)"),
    ("box", float, "NM", "the edge of the box (default: the least that is safe)"),
)


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    summary = "simulate the free energies of moving molecules from the gas into water or a solvent"
    parser = commands.add_parser("hydration", help=summary, description=summary.capitalize())
    parser.add_argument(
        "molecules", nargs="+", metavar="MOLECULES", help="SDF, MOL or SMILES files, or SMILES"
    )
    add_hydration_options(parser)
    parser.set_defaults(run=_run)


def add_hydration_options(parser: argparse.ArgumentParser) -> None:
    """Adds what `hydration_arguments` reads."""
    add_run_options(parser)
    parser.add_argument(
        "--from",
        dest="start_from",
        type=Path,
        metavar="DIR",
        help="perturb a finished run to other charges or terms; its settings become the defaults",
    )
    for name, kind, metavar, meaning in _OPTIONS:
        default = getattr(HydrationSettings, name)
        words = meaning if default is None else f"{meaning} (default: {default})"
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=words)
    add_quiet_option(parser)


def hydration_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the arguments of `hydrate` but for the molecules."""
    from openff_ml.forcefields import own_method, read_force_field
    from openff_ml.hydration.results import FORCE_FIELD, read_finished

    settings = HydrationSettings()
    if folder := options.start_from:
        earlier = read_finished(folder).settings
        settings = dataclasses.replace(earlier, force_field=str(folder / FORCE_FIELD))
        if options.force_field and own_method(read_force_field(options.force_field)):
            settings = dataclasses.replace(settings, charge_method=None)
    given = {name: value for name, *_ in _OPTIONS if (value := getattr(options, name)) is not None}
    try:
        settings = dataclasses.replace(settings, **given)
    except ValueError as error:
        raise InputError(str(error)) from None
    return run_arguments(options) | {"settings": settings, "start_from": folder}


def print_warnings(molecules: list[dict[str, Any]]) -> None:
    """Names each result that cannot be trusted, or that may be of another isomer."""
    for molecule in molecules:
        if doubts := " ".join(molecule["doubts"]):
            print(f"warning: {molecule['name']} is unconverged. {doubts}", file=sys.stderr)
        if molecule["guessed_isomer"]:
            words = "{name} has undefined stereochemistry, and was simulated as {guessed_isomer}"
            print(f"warning: {words.format(**molecule)}", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    from openff_ml.hydration.pipeline import hydrate
    from openff_ml.hydration.results import CONVENTION, PAGE, TABLE

    outcome = hydrate(options.molecules, **hydration_arguments(options))
    print(f"{CONVENTION}, in kcal/mol:")
    for molecule in outcome.molecules:
        print("{dg:8.2f} ± {uncertainty:.2f}  {name}".format(**molecule))
    print(f"Table: {options.output / TABLE}\nReport: {options.output / PAGE}")
    print_warnings(outcome.molecules)
    return finish(outcome.earlier, outcome.errors)
