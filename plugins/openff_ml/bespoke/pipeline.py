"""The main job: from files of ligands to a force field and its report."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

from openff.toolkit import ForceField
from openff.toolkit.utils.exceptions import OpenFFToolkitException
from tqdm import tqdm

from openff_ml.bespoke.assembly import add_ligands
from openff_ml.bespoke.fitting import fit_torsions
from openff_ml.bespoke.ligands import prepare_ligand
from openff_ml.bespoke.page import render_page
from openff_ml.bespoke.profiles import relax_scans
from openff_ml.bespoke.report import make_report
from openff_ml.bespoke.scanning import scan_fragments
from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError
from openff_ml.forcefields import Outcome, load_with_our_charges
from openff_ml.jobs import Runner
from openff_ml.readers import Source, read_sources
from openff_ml.references import Reference
from openff_ml.storage import claim, json_text, write_results

MAX_LIGANDS = 1000
FORCE_FIELD, PAGE, DATA = "force-field.offxml", "report.html", "report.json"


def parameterize(
    ligands: Source | Iterable[Source],
    directory: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Outcome:
    """Writes ``force-field.offxml``, ``report.html`` and ``report.json`` for some ligands.

    Finished scans are kept in the folder, so running again resumes.

    Args:
        ligands: Paths of SDF, MOL or SMILES files, or SMILES strings.
        directory: The output folder.
        settings: What to start from and when to fit; the defaults of `Settings` if None.
        workers: The number of processes; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers then do the scans.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: If the settings cannot be used, or no ligand can. Nothing is written then.
    """
    directory = Path(directory)
    records, errors = read_sources(ligands, MAX_LIGANDS)
    settings, force_field, reference = resolve(settings or Settings())
    prepared, method = [], str(settings.charge_method)
    for record in tqdm(records, "Charging", disable=not progress):
        try:
            prepared.append(prepare_ligand(record, force_field, method, reference))
        except (ValueError, RuntimeError, OpenFFToolkitException) as error:
            errors.append(f"{record.where}: {error}")
    if not prepared:
        raise InputError("\n".join(errors))

    with claim(directory):
        runner = Runner(directory / "cache", workers, progress, scheduler)
        rotors = [rotor for ligand in prepared for rotor in ligand.rotors.values()]
        scans = scan_fragments((r.smiles for r in rotors), reference, settings.n_points, runner)
        baselines, failures = relax_scans(scans, force_field, settings, runner)
        verdicts = fit_torsions(prepared, baselines, failures, settings, runner)
        add_ligands(force_field, prepared, verdicts)
        report = make_report(prepared, verdicts, errors, settings, reference)
        files = {
            FORCE_FIELD: force_field.to_string(),
            PAGE: render_page(report, PAGE),
            DATA: json_text(report),
        }
        earlier = write_results(directory, files)
    return Outcome(force_field, report, errors, earlier)


def resolve(settings: Settings) -> tuple[Settings, ForceField, Reference]:
    """Returns settings with the versioned charge method, their base and their reference."""
    reference = Reference.find(settings.reference)
    force_field, method = load_with_our_charges(settings.force_field, settings.charge_method)
    return dataclasses.replace(settings, charge_method=method), force_field, reference
