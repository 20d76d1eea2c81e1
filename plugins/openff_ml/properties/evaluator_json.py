"""Evaluator's JSON, and the simpler one in which Sage's data sets were published."""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from openff_ml.errors import InputError
from openff_ml.properties.records import (
    DENSITY,
    MIXING,
    SOLVATION,
    UNITS,
    Entries,
    Property,
    conversion,
)

# Evaluator writes a phase in either way, by its version.
_LIQUID = 2
_TAGGED_LIQUID = {"@type": "openff.evaluator.datasets.datasets.PropertyPhase", "value": _LIQUID}
_MODULES = {SOLVATION: "solvation", DENSITY: "density", MIXING: "enthalpy"}


def json_entries(path: Path, text: str) -> Entries:
    """Yields the records of either form."""
    try:
        contents = json.loads(text)
        is_sages = "entries" in contents
        entries = list(contents["entries" if is_sages else "properties"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: this is not an Evaluator data set: {error}") from None
    parse: Any = dict if is_sages else _from_evaluator
    for number, entry in enumerate(entries, 1):
        yield f"record {number}", functools.partial(parse, entry)


def _from_evaluator(entry: dict[str, Any]) -> dict[str, Any]:
    def magnitude(quantity: dict[str, Any], unit: str) -> float:
        return float(quantity["value"] * conversion(quantity["unit"], unit))

    components, substance = [], entry["substance"]
    for component in substance["components"]:
        amounts = substance["amounts"][f"{component['smiles']}{{{component['role']['value']}}}"]
        found = {amount["@type"].rpartition(".")[2]: amount["value"] for amount in amounts}
        sizes = {
            "mole_fraction": found.get("MoleFraction"),
            "exact_amount": found.get("ExactAmount"),
        }
        components.append({"smiles": component["smiles"]} | sizes)
    state, unit, error = (
        entry["thermodynamic_state"],
        entry["value"]["unit"],
        entry.get("uncertainty") or {},
    )
    return {
        "id": entry.get("id"),
        "property_type": entry["@type"].rpartition(".")[2],
        "phase": "liquid" if entry["phase"] in (_LIQUID, _TAGGED_LIQUID) else "not just liquid",
        "temperature": magnitude(state["temperature"], "K"),
        "pressure": magnitude(state["pressure"], "kPa"),
        "components": components,
        "value": entry["value"]["value"],
        "unit": unit,
        "std_error": magnitude(error, unit) if "value" in error else None,
        "doi": entry.get("source", {}).get("doi"),
    }


def to_evaluator_json(properties: Iterable[Property]) -> str:
    """Returns what Evaluator's ``PhysicalPropertyDataSet.from_json`` reads."""

    def typed(name: str, **fields: Any) -> dict[str, Any]:
        return {"@type": f"openff.evaluator.{name}", **fields}

    def quantity(value: float | None, unit: str) -> dict[str, Any]:
        return typed("unit.Quantity", value=value, unit=unit)

    entries = []
    for number, p in enumerate(properties, 1):
        parts = [(smiles, "solv", "MoleFraction", x) for smiles, x in p.solvents]
        parts += [(p.solute, "sol", "ExactAmount", 1)] if p.solute else []
        role = functools.partial(typed, "substances.components.Component.Role")
        substance = typed(
            "substances.substances.Substance",
            components=[
                typed("substances.components.Component", smiles=s, role=role(value=r))
                for s, r, _, _ in parts
            ],
            amounts={
                f"{s}{{{r}}}": [typed(f"substances.amounts.{kind}", value=x)]
                for s, r, kind, x in parts
            },
        )
        state = {
            "temperature": quantity(p.temperature, "K"),
            "pressure": quantity(p.pressure, "kPa"),
        }
        is_doi = p.source.startswith("10.")
        source = {"doi": p.source * is_doi, "reference": "" if is_doi else p.source or p.name}
        entry = typed(
            f"properties.{_MODULES[p.kind]}.{p.kind}",
            # Evaluator needs distinct identifiers, and makes folders of them.
            id=f"{number}-{re.sub('[^A-Za-z0-9]+', '-', p.name)[:40]}",
            substance=substance,
            phase=_TAGGED_LIQUID,
            thermodynamic_state=typed("thermodynamics.ThermodynamicState", **state),
            value=quantity(p.value, UNITS[p.kind]),
            source=typed("datasets.provenance.MeasurementSource", **source),
            gradients=[],
        )
        if p.uncertainty is not None:
            entry["uncertainty"] = quantity(p.uncertainty, UNITS[p.kind])
        entries.append(entry)
    return json.dumps(typed("datasets.datasets.PhysicalPropertyDataSet", properties=entries)) + "\n"
