"""From quantum-chemical geometries and scans to a force field with new valence terms."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from openff_ml.errors import InputError
from openff_ml.forcefields import Outcome, load_with_our_charges, parse_force_field
from openff_ml.geometries import Entry, is_held_out, read_entries, skeleton_key
from openff_ml.jobs import Runner, batches
from openff_ml.readers import Source
from openff_ml.refit.forcebalance import write_valence_inputs
from openff_ml.refit.parameters import Key, Parameters
from openff_ml.refit.report import compare_errors, write_refit
from openff_ml.refit.settings import ValenceSettings
from openff_ml.refit.torsion_types import drop_types, propose_types
from openff_ml.refit.valence_fit import Point, ValenceFit
from openff_ml.refit.valence_prior import Prior
from openff_ml.refit.valence_scans import scan_molecules
from openff_ml.refit.valence_targets import Target, make_target, valence_keys
from openff_ml.storage import claim

_SHOWN = (
    ("torsion profiles", "kcal/mol", 1.0),
    ("bonds", "Å", 1.0),
    ("angles", "°", np.degrees(1)),
    ("dihedrals", "°", np.degrees(1)),
    ("heavy atoms' positions", "Å", 1.0),
)


def refit_valence(
    data: Iterable[Source],
    directory: str | os.PathLike[str],
    settings: ValenceSettings | None = None,
    *,
    scan: Sequence[Source] = (),
    exclude: frozenset[str] = frozenset(),
    inputs_only: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Outcome | list[str]:
    """Writes ``force-field.offxml``, ``refit.html`` and ``refit.json``. Running again resumes.

    Args:
        data: SDF files of optimised geometries and torsion scans: see `read_entries`.
        directory: The output folder.
        settings: What to start from and how to fit; the defaults of `ValenceSettings` if None.
        scan: Files of molecules, or SMILES, whose rotatable bonds to scan and fit as well.
        exclude: The first InChIKey blocks of molecules to leave out.
        inputs_only: Write the problem as ForceBalance's inputs instead, and fit nothing.
        workers: The number of processes; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Whether to show progress on standard error.

    Returns:
        The refit, or with ``inputs_only`` just the messages for what was left out.

    Raises:
        InputError: If the settings cannot be used, or no molecule can.
    """
    directory, settings = Path(directory), settings or ValenceSettings()
    force_field, method = load_with_our_charges(settings.force_field, settings.charge_method)
    settings = dataclasses.replace(settings, charge_method=method)
    if inputs_only and settings.n_new_types:
        raise InputError("ForceBalance cannot choose new types. Leave n_new_types at 0.")
    entries, errors = read_entries([Path(path) for path in data])
    if not entries and not scan:
        raise InputError("\n".join(errors[:20]) or "Give geometries, or molecules to scan.")
    with claim(directory):
        runner = Runner(directory / "cache", workers, progress, scheduler)
        if scan:
            scanned, failures = scan_molecules(scan, force_field, settings, exclude, runner)
            entries, errors = entries + scanned, errors + failures
        keys = {entry.where: skeleton_key(entry.molecule) for entry in entries}
        entries = [entry for entry in _split(entries) if keys[entry.where] not in exclude]
        origins: dict[str, str] = {}
        is_held = {where: is_held_out(key, settings.held_out) for where, key in keys.items()}
        if settings.n_new_types:
            scans = (entry for entry in entries if entry.dihedral and not is_held[entry.where])
            force_field, origins = propose_types(force_field, scans)
        parameters = Parameters(force_field, valence_keys(force_field))
        entries, targets = _label_all(entries, parameters, method, runner, errors)
        held_out = np.array([is_held[entry.where] for entry in entries])
        if held_out.all():
            raise InputError("\n".join([*errors[:20], "No molecule is left to fit to."]))
        prior = Prior(parameters, origins, targets, settings.prior_scale)
        if inputs_only:
            fitted = np.flatnonzero(~held_out)
            used = np.unique(np.concatenate([targets[k].columns for k in fitted]))
            chosen = [entries[k] for k in fitted]
            write_valence_inputs(
                directory, parameters, used[prior.is_free[used]], prior.widths, chosen
            )
            return errors
        path = ValenceFit(prior, targets, held_out.tolist(), settings, runner).run()
        moves, values = path[-1].moves, prior.values(path[-1].moves)
        idle = set(origins).difference(parameters.keys[k].smirks for k in np.flatnonzero(moves))
        n_scans = sum(bool(entry.dihedral) for entry in entries)
        notes = [f"There are {n_scans:,} scans and {len(entries) - n_scans:,} geometries."]
        if origins:
            notes.append(f"It kept {len(origins) - len(idle)} of {len(origins)} new torsion types.")
        return write_refit(
            directory,
            "valence",
            drop_types(parameters.apply(values), idle),
            settings,
            notes=notes,
            scores=list(_scores(path[0], path[-1], held_out)),
            losses=[round(point.loss, 2) for point in path],
            parameters=parameters.describe(values, moves),
            errors=errors,
        )


def _split(entries: Iterable[Entry]) -> Iterable[Entry]:
    """Yields scans whole, and conformers one by one."""
    for entry in entries:
        if entry.dihedral:
            yield entry
        else:
            yield from (entry._replace(coordinates=x[None]) for x in entry.coordinates)


def _label_all(
    entries: Sequence[Entry], parameters: Parameters, method: str, runner: Runner, errors: list[str]
) -> tuple[list[Entry], list[Target]]:
    """Returns the entries that can be fitted, with their targets, and adds to the errors."""
    label = functools.partial(_label, parameters.force_field.to_string(), method, parameters.index)
    labelled = [x for part in runner.map(label, batches(entries, 200), "Labelling") for x in part]
    errors += dict.fromkeys(x for x in labelled if isinstance(x, str))
    kept = [entry for entry, x in zip(entries, labelled, strict=True) if isinstance(x, Target)]
    return kept, [x for x in labelled if isinstance(x, Target)]


def _label(
    text: str, method: str, index: dict[Key, int], entries: Sequence[Entry]
) -> list[Target | str]:
    results: list[Target | str] = []
    for where, _, molecule, coordinates, energies, dihedral in entries:
        try:
            reference = (dihedral, coordinates, np.nan_to_num(energies))
            results.append(make_target(parse_force_field(text), index, molecule, method, reference))
        except ValueError as error:
            results.append(f"{where}: {error}")
    return results


def _scores(first: Point, last: Point, held_out: np.typing.NDArray[np.bool_]) -> Iterable[object]:
    for is_held in (True, False):
        for (name, unit, scale), before, after in zip(
            _SHOWN, first.errors.T, last.errors.T, strict=True
        ):
            if (kept := np.isfinite(before) & (held_out == is_held)).any():
                errors = (scale * before[kept], scale * after[kept])
                yield compare_errors(f"mean RMSE of {name}", unit, is_held, np.mean, *errors)
