"""One property, and the checks that it gets from whatever file it came."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from openff.units import Quantity

from openff_ml.errors import InputError
from openff_ml.readers import canonical_smiles, from_smiles

SOLVATION, DENSITY, MIXING = "SolvationFreeEnergy", "Density", "EnthalpyOfMixing"
UNITS = {SOLVATION: "kJ / mol", DENSITY: "g / ml", MIXING: "kJ / mol"}


class Property(NamedTuple):
    """One value for a liquid.

    Attributes:
        where: Its file and record, for messages.
        name: Its identifier.
        kind: One of `UNITS`, which gives the unit of its value.
        solvents: The canonical SMILES and the mole fraction of each, sorted. Empty if unstated.
        solute: The SMILES of a molecule at infinite dilution, if it has one.
        temperature: In K; None if unstated.
        pressure: In kPa.
        value: What was measured or calculated.
        uncertainty: None if unstated.
        source: A DOI or other reference.
    """

    where: str
    name: str
    kind: str
    solvents: tuple[tuple[str, float], ...]
    solute: str
    temperature: float | None
    pressure: float | None
    value: float
    uncertainty: float | None
    source: str = ""


Entries = Iterator[tuple[str, Callable[[], dict[str, Any]]]]
"""Each record's place, and what parses it into the form of an entry in Sage's JSON files."""


def to_property(where: str, entry: dict[str, Any]) -> Property:
    """Checks an entry, and converts its units. A bad one raises one of the usual errors."""
    kinds = {kind.lower(): kind for kind in UNITS}
    if (kind := kinds.get(entry["property_type"].lower())) is None:
        raise InputError(f"{entry['property_type']} is not one of {', '.join(UNITS)}.")
    if entry.get("phase", "liquid").lower() != "liquid":
        raise InputError(f"its phase is {entry['phase']}, and only liquids are supported.")
    solvents: dict[str, float] = {}
    solutes = []
    for component in entry["components"]:
        smiles = _canonical(component["smiles"])
        if fraction := _number(component.get("mole_fraction"), "mole fraction", None):
            solvents[smiles] = solvents.get(smiles, 0) + fraction
        elif _number(component.get("exact_amount"), "exact amount", None):
            solutes.append(smiles)
    if solvents and (abs(sum(solvents.values()) - 1) > 0.01 or min(solvents.values()) < 0):
        raise InputError(f"its mole fractions sum to {sum(solvents.values()):g}, and not to 1.")
    if len(solutes) != (kind == SOLVATION) or not (solvents or "temperature" not in entry):
        raise InputError(
            f"a {kind} needs solvents and {'one' if kind == SOLVATION else 'no'} solute."
        )
    state = [_number(entry[x], x) if x in entry else None for x in ("temperature", "pressure")]
    scale = conversion(entry.get("unit", UNITS[kind]), UNITS[kind])
    value, error = (
        _number(entry["value"], "value"),
        _number(entry.get("std_error"), "uncertainty", None),
    )
    name = str(entry.get("id") or "".join(solutes) or where.rpartition(", ")[2])
    fractions = tuple(sorted(solvents.items()))
    values = (scale * value, None if error is None else scale * error, entry.get("doi") or "")
    return Property(where, name, kind, fractions, "".join(solutes), state[0], state[1], *values)


@functools.lru_cache(maxsize=10_000)
def _canonical(smiles: str) -> str:
    return canonical_smiles(from_smiles(smiles))


def _number(cell: Any, meaning: str, *default: None) -> Any:
    """Reads a finite number. A missing one is an error unless a default is given."""
    try:
        value = math.nan if cell in (None, "", "NA", "N/A") else float(str(cell).replace("−", "-"))
    except ValueError:
        raise InputError(f"its {meaning} {cell!r} is not a number such as -1.5.") from None
    if not (math.isfinite(value) or default):
        raise InputError(f"its {meaning} is missing.")
    return value if math.isfinite(value) else None


@functools.cache
def conversion(source: str, target: str) -> float:
    """Returns the factor from one unit to another."""
    try:
        return float(Quantity(1.0, source).m_as(target))
    except Exception:  # pint raises half a dozen kinds
        raise InputError(f"its unit {source!r} cannot be converted to {target}.") from None
