"""From files of molecules to their solvation free energies, and the files that hold them."""

import dataclasses
import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from openff_ml import __version__
from openff_ml.errors import InputError
from openff_ml.forcefields import cover, load_force_field
from openff_ml.hydration.calculation import Calculation
from openff_ml.hydration.planning import (
    MAX_ATOMS,
    Plan,
    plan_solute,
    plan_solvent,
    solvent_smiles,
)
from openff_ml.hydration.results import (
    CONVENTION,
    FORCE_FIELD,
    FORMAT_VERSION,
    Finished,
    read_finished,
    render_results,
)
from openff_ml.hydration.settings import HydrationSettings
from openff_ml.jobs import Chain, JobError, Runner
from openff_ml.readers import Record, Source, from_smiles, read_sources
from openff_ml.simulation.packing import read_neutral
from openff_ml.storage import claim, write_results

MAX_MOLECULES = 10_000


class Hydration(NamedTuple):
    """What `hydrate` found.

    Attributes:
        molecules: Each one's ``name``, ``smiles``, ``dg`` and ``uncertainty`` in kcal/mol, its
            ``doubts`` if it is unconverged, and the rest of what ``hydration.json`` has.
        errors: A message for each file or record that was left out.
        earlier: The folder to which different, earlier results were copied, if there were any.
        settings: Those that were used, with the versioned charge method.
    """

    molecules: list[dict[str, Any]]
    errors: list[str]
    earlier: Path | None
    settings: HydrationSettings


def hydrate(
    molecules: Source | Iterable[Source | Record],
    directory: str | os.PathLike[str],
    settings: HydrationSettings | None = None,
    *,
    start_from: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Hydration:
    """Writes ``hydration.csv``, ``hydration.html`` and ``hydration.json`` for some molecules.

    A free energy is that of moving from the gas into the solvent, at the same concentration.
    Finished stretches of simulation are kept in the folder, so running again resumes.

    Args:
        molecules: Paths of SDF, MOL or SMILES files, or SMILES strings.
        directory: The output folder.
        settings: What to simulate; the defaults of `HydrationSettings` if None.
        start_from: The folder of a finished run with other charges or slightly different terms.
            Its results are then perturbed, which is much quicker than a new decoupling.
        workers: The number of processes; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers then do the simulations.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: If the settings cannot be used, or no molecule can. Nothing is written then.
    """
    directory, settings = Path(directory), settings or HydrationSettings()
    records, errors = read_sources(molecules, MAX_MOLECULES)
    force_field, method = load_force_field(settings.force_field, settings.charge_method)
    if "vdW" not in force_field.registered_parameter_handlers:
        raise InputError(
            f"{settings.force_field} cannot be the force field: it has no vdW section."
        )
    settings, text = dataclasses.replace(settings, charge_method=method), force_field.to_string()
    solvent = plan_solvent(settings, force_field["vdW"].cutoff.m_as("nanometer"))
    try:
        cover(force_field, from_smiles(solvent.smiles), method)
    except ValueError as error:
        raise InputError(f"The solvent {solvent.smiles}: {error}") from None
    start = _read_start(Path(start_from), directory, settings) if start_from else None
    planned: list[tuple[Record, Plan]] = []
    for record in records:
        try:
            plan = plan_solute(molecule := read_neutral(record, MAX_ATOMS), solvent, settings)
            cover(force_field, molecule, method)
            if start and plan.solute not in start.molecules:
                raise InputError(f"{start_from} has no result for it to start from.")
            planned.append((record, plan))
        except ValueError as error:
            errors.append(f"{record.where}: {error}")
    if not planned:
        raise InputError("\n".join(errors))

    with claim(directory):
        runner = Runner(directory / "cache", workers, progress, scheduler)
        names = {plan: record.name for record, plan in planned}
        found = _calculate(names, text, settings, start, runner)
        results = []
        for record, plan in planned:
            if isinstance(result := found[plan], str):
                errors.append(f"{record.where}: {result}")
            else:
                results.append({"name": record.name} | result)
        if not results:
            raise InputError("\n".join(errors))
        report = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "convention": CONVENTION,
            "settings": dataclasses.asdict(settings),
            "start": dataclasses.asdict(start.settings) if start else None,
            "errors": errors,
            "molecules": results,
        }
        earlier = write_results(directory, render_results(report) | {FORCE_FIELD: text})
    return Hydration(results, errors, earlier, settings)


def _read_start(folder: Path, directory: Path, settings: HydrationSettings) -> Finished:
    if folder.resolve() == directory.resolve():
        raise InputError(f"{folder}: a perturbation needs an output folder of its own.")
    start = read_finished(folder)
    old, new = (
        (solvent_smiles(s.solvent), s.temperature, s.pressure) for s in (start.settings, settings)
    )
    if old != new:
        raise InputError(
            f"{folder}: it was run in {old[0]} at {old[1]:g} K and {old[2]:g} bar, and a "
            "perturbation cannot change those."
        )
    return start


def _calculate(
    names: dict[Plan, str],
    force_field: str,
    settings: HydrationSettings,
    start: Finished | None,
    runner: Runner,
) -> dict[Plan, dict[str, Any] | str]:
    """Returns each plan's result, or the cause of its failure."""
    bar = tqdm(desc="Molecules", total=len(names), disable=not runner.progress, smoothing=0)

    def show(name: str, value: float, error: float) -> None:
        bar.set_postfix_str(f"{name[:30]}: {value:.2f} ± {error:.2f}")

    def chain(plan: Plan) -> Chain[dict[str, Any] | str]:
        calculation = Calculation(plan, force_field, settings, functools.partial(show, names[plan]))
        try:
            if start:
                earlier = start.molecules[plan.solute]
                return (yield from calculation.perturb(start.force_field, earlier))
            return (yield from calculation.decouple())
        except JobError as error:
            return str(error)

    plans, found = list(names), {}
    with bar:
        for index, result in runner.follow([chain(plan) for plan in plans]):
            found[plans[index]] = result
            if runner.progress:
                words = (
                    result
                    if isinstance(result, str)
                    else "{dg:.2f} ± {uncertainty:.2f}".format(**result)
                )
                bar.write(f"{names[plans[index]]}: {words}", sys.stderr)
            bar.update()
    return found
