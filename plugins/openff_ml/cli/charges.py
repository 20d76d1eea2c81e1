"""``openff-ml charges``."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from openff_gnncharges.methods import ALIASES, VERSIONED
from openff_ml.cli.options import add_workers_option
from openff_ml.threads import ONE_THREAD


def add_command(commands: Any) -> None:
    """Adds the command to the result of ``add_subparsers``."""
    summary = "write partial charges for ligands or proteins"
    parser = commands.add_parser("charges", help=summary, description=summary.capitalize())
    parser.add_argument(
        "molecules",
        nargs="+",
        metavar="MOLECULES",
        help="SDF, MOL, PDB or SMILES files, or SMILES strings",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .sdf, .mol2 or .csv file, or .offxml for library charges",
    )
    parser.add_argument(
        "--charge-method",
        default="gnn-am1bcc",
        metavar="NAME",
        help=f"{', '.join(ALIASES)}, or a trained model's folder (default: %(default)s)",
    )
    add_workers_option(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    if "numpy" not in sys.modules:  # its threads would fill every core, and slow small products
        os.environ.update(ONE_THREAD)
    from openff_ml.charging import charge_files

    name = options.charge_method
    is_folder = name.lower() not in (*ALIASES, *VERSIONED) and Path(name).is_dir()
    method = Path(name) if is_folder else name
    n_charged, errors = charge_files(options.molecules, options.output, method, options.workers)
    print(f"Charged {n_charged} molecule{'s' * (n_charged != 1)}: {options.output}")
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0
