"""``openff-ml benchmark``."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from openff_ml.cli.hydration import add_hydration_options, hydration_arguments, print_warnings
from openff_ml.cli.options import (
    add_force_field_options,
    add_quiet_option,
    add_run_options,
    finish,
    positive_integer,
    run_arguments,
)


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    parser = commands.add_parser("benchmark", help="measure a force field against reference data")
    kinds = parser.add_subparsers(title="benchmarks", metavar="KIND", required=True)

    summary = "compare solvation free energies with experiment"
    hydration = kinds.add_parser("hydration", help=summary, description=summary.capitalize())
    hydration.add_argument(
        "table",
        type=Path,
        metavar="TABLE",
        help="FreeSolv, an Evaluator data set, or a table with columns smiles and expt",
    )
    hydration.add_argument("--subset", type=Path, metavar="FILE", help="the molecules to keep to")
    _add_sample_option(hydration)
    hydration.add_argument(
        "--calculated", type=Path, metavar="CSV", help="score these values, and simulate nothing"
    )
    add_hydration_options(hydration)
    hydration.set_defaults(run=_hydration)

    for kind, summary in (
        ("torsions", "compare relaxed torsion profiles with quantum chemistry"),
        ("conformers", "compare the energies and shapes of minimised conformers with it"),
    ):
        structures = kinds.add_parser(kind, help=summary, description=summary.capitalize())
        structures.add_argument("data", nargs="+", type=Path, metavar="DATA", help="SDF files")
        _add_sample_option(structures)
        add_force_field_options(structures)
        add_run_options(structures)
        add_quiet_option(structures)
        structures.set_defaults(run=_structures, kind=kind)


def _add_sample_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sample", type=positive_integer, metavar="N", help="keep to so many, drawn at random"
    )


def _hydration(options: argparse.Namespace) -> int:
    from openff_ml.benchmarks import hydration as benchmark
    from openff_ml.hydration.pipeline import hydrate
    from openff_ml.readers import smiles_record

    arguments = hydration_arguments(options)
    settings = arguments["settings"]
    measured, errors = benchmark.choose_measurements(
        options.table, settings, options.subset, options.sample
    )
    if options.calculated:
        calculated, more = benchmark.read_calculated(options.calculated)
        description = f"The values of {options.calculated.name}"
    else:
        outcome = hydrate([smiles_record(p.solute, p.where, p.name) for p in measured], **arguments)
        print_warnings(outcome.molecules)
        calculated = {m["smiles"]: (m["dg"], m["uncertainty"]) for m in outcome.molecules}
        more, used = outcome.errors, outcome.settings
        description = f"{used.force_field} with {used.charge_method} charges, in {used.solvent}"
    report, earlier = benchmark.write_comparison(
        measured, calculated, options.output, settings, description, errors + more
    )
    print(f"{len(report['molecules'])} of {len(measured)} molecules; kcal/mol, 95% intervals:")
    _print_intervals(report["statistics"])
    print(f"Report: {options.output / benchmark.PAGE}")
    return finish(earlier, report["errors"])


def _structures(options: argparse.Namespace) -> int:
    from openff_ml.benchmarks.structures import PAGE, benchmark_structures

    report, earlier = benchmark_structures(
        options.kind,
        options.data,
        force_field=options.force_field,
        charge_method=options.charge_method,
        sample=options.sample,
        **run_arguments(options),
    )
    print(f"{report['description']}; the mean of {len(report['molecules'])}, with 95% intervals:")
    _print_intervals(report["statistics"])
    print(f"Report: {options.output / PAGE}")
    return finish(earlier, report["errors"])


def _print_intervals(statistics: Mapping[str, Mapping[str, float | None]]) -> None:
    for name, interval in statistics.items():
        value, low, high = ("-" if x is None else f"{x:.3f}" for x in interval.values())
        print(f"  {name:14}{value:>7}  [{low}, {high}]")
