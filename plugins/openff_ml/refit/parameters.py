"""Maps the parameters of a force field that may move to one flat vector."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from openff.toolkit import ForceField, Quantity

from openff_ani.geometry import Floats

# A parameter's unit in the vector, and its unit in a report.
UNITS = {
    ("Bonds", "k"): ("kcal/mol/angstrom**2", "kcal/mol/angstrom**2"),
    ("Bonds", "length"): ("angstrom", "angstrom"),
    ("Angles", "k"): ("kcal/mol/radian**2", "kcal/mol/radian**2"),
    ("Angles", "angle"): ("radian", "degree"),
    ("ProperTorsions", "k"): ("kcal/mol", "kcal/mol"),
    ("ImproperTorsions", "k"): ("kcal/mol", "kcal/mol"),
    ("vdW", "epsilon"): ("kJ/mol", "kcal/mol"),
    ("vdW", "sigma"): ("nanometer", "angstrom"),
}


class Key(NamedTuple):
    """Names one number: its section, its SMIRKS, its attribute and, in a torsion, its term."""

    section: str
    smirks: str
    attribute: str
    term: int | None = None


class Parameters:
    """Some numbers of a force field.

    Attributes:
        force_field: The one that they start from.
        keys: Their names.
        index: Each key's position.
        start: Their values there, in the first of their `UNITS`.
    """

    def __init__(self, force_field: ForceField, keys: Iterable[Key]) -> None:
        self.force_field, self.keys = force_field, list(keys)
        self.index = {key: k for k, key in enumerate(self.keys)}
        found = _by_smirks(force_field)
        self.start = np.array([_get(found[k[:2]], k).m_as(_units(k)[0]) for k in self.keys])

    def apply(self, values: Floats) -> ForceField:
        """Returns a copy of the force field with other values, each in the unit that it had."""
        result = copy.deepcopy(self.force_field)
        found = _by_smirks(result)
        for key, old, new in zip(self.keys, self.start, values.tolist(), strict=True):
            if new != old:
                parameter = found[key[:2]]
                value = Quantity(new, _units(key)[0]).to(_get(parameter, key).units)
                # The toolkit turns a new σ into rmin_half, if that is what the file has.
                setattr(parameter, attribute_name(key), Quantity(float(f"{value.m:.10g}"), value.u))
        return result

    def describe(self, values: Floats, moves: Floats) -> list[dict[str, Any]]:
        """Lists those that moved by some prior widths, the most first."""
        moves, found, rows = np.abs(moves), _by_smirks(self.force_field), []
        for k in np.argsort(-moves, kind="stable")[: np.count_nonzero(moves)]:
            key, (own, shown) = self.keys[k], _units(self.keys[k])
            before, after = Quantity(np.array([self.start[k], values[k]]), own).m_as(shown).round(5)
            rows.append(
                {
                    "section": key.section,
                    "id": found[key[:2]].id or "",
                    "smirks": key.smirks,
                    "attribute": attribute_name(key),
                    "unit": shown,
                    "before": float(before),
                    "after": float(after),
                    "widths": round(float(moves[k]), 2),
                }
            )
        return rows


def attribute_name(key: Key) -> str:
    """Returns what a SMIRNOFF file calls it, such as ``k2``."""
    return key.attribute if key.term is None else f"{key.attribute}{key.term + 1}"


def _units(key: Key) -> tuple[str, str]:
    return UNITS[key.section, key.attribute]


def _get(parameter: Any, key: Key) -> Any:
    return getattr(parameter, attribute_name(key))


def _by_smirks(force_field: ForceField) -> dict[tuple[str, ...], Any]:
    # Of two parameters with one SMIRKS, the later is the one that matches.
    sections = {section for section, _ in UNITS}.intersection(
        force_field.registered_parameter_handlers
    )
    return {(s, p.smirks): p for s in sections for p in force_field[s].parameters}
