"""Decides which liquids to simulate for some measurements, and which vdW types each involves."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from openff.toolkit import ForceField

from openff_ml.errors import InputError
from openff_ml.forcefields import cover
from openff_ml.geometries import is_held_out
from openff_ml.properties.records import DENSITY, MIXING, Property
from openff_ml.readers import smiles_record
from openff_ml.refit.liquids import TIMESTEP, Liquid
from openff_ml.refit.settings import VdwSettings
from openff_ml.simulation.engine import Conditions
from openff_ml.simulation.packing import WATER, count_to_fill, read_neutral, smallest_edge

MAX_ATOMS = 100
_BAR_PER_KPA = 0.01


class Measurement(NamedTuple):
    """A property, and how to calculate it.

    Attributes:
        measured: What to reproduce.
        liquids: Its own first. An enthalpy of mixing then has each component's pure liquid.
        types: The vdW types that it depends on and that may move.
        is_held_out: Whether it stays out of the fit.
    """

    measured: Property
    liquids: tuple[Liquid, ...]
    types: frozenset[int]
    is_held_out: bool


class Planner:
    """Turns properties into measurements under one force field, whose types it numbers.

    Attributes:
        smirks: The vdW types, in the order of their numbers.
    """

    def __init__(self, force_field: ForceField, method: str, settings: VdwSettings) -> None:
        self._force_field, self._method, self._settings = force_field, method, settings
        self._cutoff = float(force_field["vdW"].cutoff.m_as("nanometer"))
        self.smirks = list(dict.fromkeys(p.smirks for p in force_field["vdW"].parameters))
        self.types_of = functools.cache(self._find_types)

    def _find_types(self, smiles: str) -> list[int]:
        try:
            molecule = read_neutral(smiles_record(smiles), MAX_ATOMS)
            labels = cover(self._force_field, molecule, self._method).labels["vdW"]
        except ValueError as error:
            raise InputError(f"{smiles}: {error}") from None
        return [self.smirks.index(labels[i,].smirks) for i in range(len(labels))]

    def plan(self, p: Property) -> Measurement:
        """Raises `InputError` if the property cannot be simulated."""
        if p.kind not in (DENSITY, MIXING) or (p.kind == MIXING and len(p.solvents) < 2):
            raise InputError("it is neither a density nor the enthalpy of mixing of a mixture.")
        if not (150 <= (p.temperature or 0) <= 700 and 1 <= (p.pressure or 0) <= 1e6):
            raise InputError("it must be from 150 to 700 K, and from 1 kPa to 1 GPa.")
        names = [smiles for smiles, _ in p.solvents]
        # A water model is a force field of its own, and never moves.
        types = frozenset(k for name in names if name != WATER for k in self.types_of(name))
        pure = [((name, 1.0),) for name in names if p.kind == MIXING]
        liquids = tuple(self._liquid(fractions, p) for fractions in (p.solvents, *pure))
        return Measurement(p, liquids, types, is_held_out(".".join(names), self._settings.held_out))

    def _liquid(self, fractions: Sequence[tuple[str, float]], p: Property) -> Liquid:
        n = max(count_to_fill(smallest_edge(self._cutoff), fractions), self._settings.n_molecules)
        counts = tuple((smiles, round(n * x)) for smiles, x in fractions)
        if min(count for _, count in counts) < 2:
            raise InputError(f"it is too dilute for a box of {n} molecules. Raise n_molecules.")
        # Rounding lets measurements at all but the same conditions share a simulation.
        state = (round(p.temperature or 0, 1), float(f"{_BAR_PER_KPA * (p.pressure or 0):.2g}"))
        return Liquid(counts, Conditions(*state, TIMESTEP, self._cutoff))

    def atom_types(self, liquid: Liquid) -> np.typing.NDArray[np.intp]:
        """Returns the type of each atom in a box."""
        return np.concatenate([self.types_of(smiles) * n for smiles, n in liquid.components])


def liquids_of(measurements: Sequence[Measurement]) -> list[Liquid]:
    """Lists each liquid once, however many measurements need it."""
    return list(dict.fromkeys(liquid for m in measurements for liquid in m.liquids))


def choose_subset(measurements: Sequence[Measurement], max_boxes: int) -> list[Measurement]:
    """Takes, box by box, whatever best covers the types that are commonest in the whole set."""
    commonness = Counter(k for m in measurements for k in m.types)
    covered: Counter[tuple[object, ...]] = Counter()
    boxes: set[Liquid] = set()
    waiting, chosen = dict(enumerate(measurements)), []

    def worth(m: Measurement) -> float:
        mixture = tuple(smiles for smiles, _ in m.measured.solvents)
        gain = sum(
            commonness[k] ** 0.5 / (1 + covered[m.measured.kind, m.is_held_out, k]) ** 2
            for k in m.types
        )
        # Another composition of one mixture tells little that is new.
        return float(
            gain
            / (1 + covered[m.measured.kind, mixture]) ** 2
            / (len(set(m.liquids) - boxes) + 1e-6)
        )

    while affordable := [k for k, m in waiting.items() if len(boxes.union(m.liquids)) <= max_boxes]:
        chosen.append(best := max(affordable, key=lambda k: worth(waiting[k])))
        m = waiting.pop(best)
        boxes.update(m.liquids)
        covered.update((m.measured.kind, m.is_held_out, k) for k in m.types)
        covered[m.measured.kind, tuple(smiles for smiles, _ in m.measured.solvents)] += 1
    return [measurements[k] for k in sorted(chosen)]
