"""``openff-ml scan``."""

import argparse
from typing import Any

from openff_ml.cli.options import add_bespoke_options, add_output_option, bespoke_settings


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    summary = "scan one bond of a molecule, and plot it beside a force field's profile"
    parser = commands.add_parser("scan", help=summary, description=summary.capitalize())
    parser.add_argument("molecule", metavar="MOLECULE", help="a file of one molecule, or a SMILES")
    parser.add_argument(
        "--atoms",
        "--bond",
        "--dihedral",
        type=int,
        nargs="+",
        required=True,
        metavar="N",
        help="the bond's two atoms or the dihedral's four, counting from 1",
    )
    add_output_option(parser)
    add_bespoke_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from openff_ml.bespoke.single import PAGE, scan_bond

    atoms = [number - 1 for number in options.atoms]
    scan, result = scan_bond(options.molecule, atoms, options.output, bespoke_settings(options))
    n_left_out = sum(map(bool, result["profiles"]["left_out"]))
    print(
        f"{result['label']}: the highest point is {scan.energies[scan.intact].max(initial=0):.2f} "
        f"kcal/mol, and the force field's RMSE {result['rmse_before']:.2f}. "
        f"Points left out: {n_left_out}.\nPlot: {options.output / PAGE}"
    )
    return 0
