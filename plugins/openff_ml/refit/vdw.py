"""From measured densities and enthalpies of mixing to a force field with new vdW terms."""

import dataclasses
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from openff_ani.geometry import Floats
from openff_ml.benchmarks.statistics import rms
from openff_ml.errors import InputError
from openff_ml.forcefields import Outcome, load_with_our_charges
from openff_ml.jobs import Chain, JobError, Runner
from openff_ml.properties.reading import read_properties
from openff_ml.properties.records import DENSITY, MIXING, UNITS
from openff_ml.readers import Source
from openff_ml.refit.forcebalance import write_vdw_inputs
from openff_ml.refit.liquids import Liquid, Trajectory, simulate
from openff_ml.refit.parameters import Key, Parameters
from openff_ml.refit.report import compare_errors, write_refit
from openff_ml.refit.reweighting import Ensemble
from openff_ml.refit.settings import VdwSettings
from openff_ml.refit.vdw_fit import SCALES, WIDTHS, Calculated, VdwFit, widespread
from openff_ml.refit.vdw_plan import Measurement, Planner, choose_subset, liquids_of
from openff_ml.storage import claim

_NAMES = {DENSITY: "density", MIXING: "enthalpy of mixing"}


def refit_vdw(
    data: Iterable[Source],
    directory: str | os.PathLike[str],
    settings: VdwSettings | None = None,
    *,
    inputs_only: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Outcome | list[str]:
    """Writes ``force-field.offxml``, ``refit.html`` and ``refit.json``. Running again resumes.

    Args:
        data: Evaluator data sets or CSV files: see `read_properties`.
        directory: The output folder.
        settings: What to start from and how much to simulate; `VdwSettings`' defaults if None.
        inputs_only: Write the problem as inputs of ForceBalance and Evaluator, and fit nothing.
        workers: The number of processes; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers then do the simulations.
        progress: Whether to show progress on standard error.

    Returns:
        The refit, or with ``inputs_only`` just the messages for what was left out.

    Raises:
        InputError: If the settings cannot be used, or no measurement can.
    """
    directory, settings = Path(directory), settings or VdwSettings()
    force_field, method = load_with_our_charges(settings.force_field, settings.charge_method)
    settings = dataclasses.replace(settings, charge_method=method)
    planner = Planner(force_field, method, settings)
    everything, errors = _read(data, planner)
    chosen = choose_subset(everything, settings.max_boxes) if settings.max_boxes else everything
    _check_enough(chosen, errors)
    keys = [Key("vdW", smirks, name) for smirks in planner.smirks for name in ("epsilon", "sigma")]
    parameters = Parameters(force_field, keys)
    start = parameters.start.reshape(-1, 2)
    priors = settings.prior_scale * np.tile(WIDTHS, len(start))
    widths = (priors * parameters.start).clip(min=1e-12)
    with claim(directory):
        if inputs_only:
            fitted = [m.measured for m in chosen if not m.is_held_out]
            write_vdw_inputs(
                directory, parameters, widespread(chosen, start), widths, fitted, SCALES
            )
            return errors
        runner = Runner(directory / "cache", workers, progress, scheduler)
        rounds = _Rounds(planner, parameters, settings, runner)
        ensembles = rounds.simulate(liquids_of(chosen), start)
        errors += [
            f"{m.measured.where}: {rounds.failures[k]}"
            for m in chosen
            for k in m.liquids
            if k in rounds.failures
        ]
        chosen = [m for m in chosen if all(liquid in ensembles for liquid in m.liquids)]
        _check_enough(chosen, errors)
        fit = VdwFit(chosen, start, priors)
        path, ending = _descend(
            fit, rounds, {k: ensembles[k] for k in liquids_of(chosen)}, settings.max_rounds
        )
        (_, before), (x, after) = path[0], min(path, key=lambda point: fit.loss(point[1], point[0]))
        scores, values = list(_scores(chosen, before, after)), fit.parameters(x).ravel()
        notes = [
            f"It used {len(chosen)} of {len(everything)} measurements, from {len(ensembles)} "
            f"liquids. {ending}",
            _verdict(scores),
            rounds.describe_cost(liquids_of(everything)),
        ]
        return write_refit(
            directory,
            "vdW",
            parameters.apply(values),
            settings,
            notes=notes,
            scores=scores,
            losses=[round(fit.loss(found, point), 2) for point, found in path],
            parameters=parameters.describe(values, (values - parameters.start) / widths),
            properties=list(_properties(chosen, before, after)),
            errors=errors,
        )


def _read(data: Iterable[Source], planner: Planner) -> tuple[list[Measurement], list[str]]:
    measurements, errors = [], []
    for path in data:
        try:
            properties, unread = read_properties(Path(path))
        except InputError as error:
            properties, unread = [], [str(error)]
        errors += unread
        for p in properties:
            try:
                measurements.append(planner.plan(p))
            except InputError as error:
                errors.append(f"{p.where}: {error}")
    return measurements, errors


def _check_enough(measurements: Sequence[Measurement], errors: Sequence[str]) -> None:
    if all(m.is_held_out for m in measurements):
        remedy = " All are held out: lower held_out." if measurements else ""
        raise InputError("\n".join([*errors[:20], f"No measurement is left to fit to.{remedy}"]))


class _Rounds:
    """Simulates the same liquids again and again, each time from where they were."""

    def __init__(
        self, planner: Planner, parameters: Parameters, settings: VdwSettings, runner: Runner
    ) -> None:
        self._planner, self._parameters = planner, parameters
        self._settings, self._runner = settings, runner
        self._last: dict[Liquid, Trajectory] = {}
        self.failures: dict[Liquid, str] = {}
        self.count = 0

    def describe_cost(self, everything: Sequence[Liquid]) -> str:
        """Says what the last round took, and what all liquids would, in proportion to atoms."""
        minutes = sum(trajectory.seconds for trajectory in self._last.values()) / 60
        # A subset favours small molecules, so a count of liquids would underrate the rest.
        done, wanted = (
            sum(len(self._planner.atom_types(liquid)) for liquid in liquids)
            for liquids in (self._last, everything)
        )
        return (
            f"A liquid took {minutes / len(self._last):.1f} core-minutes a round. All the "
            f"measurements need {len(everything)} liquids, or about "
            f"{minutes / 60 * wanted / done:.1f} core-hours a round."
        )

    def simulate(self, liquids: Sequence[Liquid], values: Floats) -> dict[Liquid, Ensemble]:
        """Returns the ensemble of each liquid that did not fail."""
        force_field = self._parameters.apply(values.ravel())
        text, scale14, ensembles = force_field.to_string(), force_field["vdW"].scale14, {}

        def chain(liquid: Liquid, round_: int) -> Chain[None]:
            types, numbered = np.unique(self._planner.atom_types(liquid), return_inverse=True)
            last = self._last[liquid].last if liquid in self._last else None
            seed = (self._settings.seed, zlib.crc32(repr(liquid).encode()), round_)
            try:
                self._last[liquid] = yield from simulate(
                    text, liquid, numbered, scale14, self._settings.ns, last, seed
                )
                ensembles[liquid] = Ensemble(liquid, self._last[liquid], types, values)
            except JobError as error:
                self.failures[liquid] = str(error)

        # The largest go first, so that no worker is left alone with one at the end.
        by_size = sorted(liquids, key=lambda liquid: -len(self._planner.atom_types(liquid)))
        finished = self._runner.follow([chain(liquid, self.count) for liquid in by_size])
        self.count += 1
        list(tqdm(finished, f"Round {self.count}", len(liquids), disable=not self._runner.progress))
        return {liquid: ensembles[liquid] for liquid in liquids if liquid in ensembles}


def _descend(
    fit: VdwFit, rounds: _Rounds, ensembles: dict[Liquid, Ensemble], max_rounds: int
) -> tuple[list[tuple[Floats, Calculated]], str]:
    """Returns each point whose properties can be trusted, and why the fit ended."""
    x = np.zeros(len(fit.widths))
    path = [(x, fit.calculate(ensembles, x))]
    free, liquids = fit.constrained(path[0][1]), list(ensembles)
    while True:
        x, is_minimum = fit.improve(ensembles, x, free)
        if is_minimum:
            path.append((x, fit.calculate(ensembles, x)))
            return path, f"It converged by reweighting round {rounds.count}."
        if rounds.count == max_rounds:
            return path, f"It stopped after {max_rounds} rounds, with the best that it simulated."
        if len(ensembles := rounds.simulate(liquids, fit.parameters(x))) < len(liquids):
            cause = next(rounds.failures[liquid] for liquid in liquids if liquid not in ensembles)
            return path, f"It stopped at an earlier point, because in round {rounds.count} {cause}"
        path.append((x, fit.calculate(ensembles, x)))


def _scores(
    measurements: Sequence[Measurement], before: Calculated, after: Calculated
) -> Iterator[dict[str, Any]]:
    measured = np.array([m.measured.value for m in measurements])
    for is_held in (True, False):
        for kind, name in _NAMES.items():
            kept = [m.measured.kind == kind and m.is_held_out == is_held for m in measurements]
            if any(kept):
                errors = ((found.values - measured)[kept] for found in (before, after))
                yield compare_errors(f"RMSE of {name}", UNITS[kind], is_held, rms, *errors)


def _verdict(scores: Sequence[dict[str, Any]]) -> str:
    changes = [
        s["change"] for s in scores if s["set"] == "held out" and s["change"]["low"] is not None
    ]
    if not changes:
        return "Too little was held out to tell whether the change is an improvement."
    if any(c["high"] < 0 for c in changes) and not any(c["low"] > 0 for c in changes):
        return "The held-out errors fell by more than their noise."
    return "The held-out errors did not fall by more than their noise, so prefer the old terms."


def _properties(
    measurements: Sequence[Measurement], before: Calculated, after: Calculated
) -> Iterator[dict[str, Any]]:
    for k, m in enumerate(measurements):
        yield {
            "name": m.measured.name,
            "kind": _NAMES[m.measured.kind],
            "unit": UNITS[m.measured.kind],
            "liquid": " + ".join(f"{n} {smiles}" for smiles, n in m.liquids[0].components),
            "temperature": m.measured.temperature,
            "held_out": m.is_held_out,
            "measured": round(m.measured.value, 5),
        } | {
            f"{name}{suffix}": round(float(column[k]), 5)
            for name, found in (("before", before), ("after", after))
            for suffix, column in (("", found.values), ("_uncertainty", found.errors))
        }
