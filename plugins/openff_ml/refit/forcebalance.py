"""Writes a refit's problem as the inputs of ForceBalance, and of Evaluator within it."""

import copy
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rdkit import Chem

from openff_ani.geometry import Floats, Indices, dihedrals
from openff_ani.units import KCAL_PER_HARTREE
from openff_ml.geometries import Entry
from openff_ml.properties.evaluator_json import to_evaluator_json
from openff_ml.properties.records import UNITS, Property
from openff_ml.refit.parameters import Parameters, attribute_name
from openff_ml.storage import write_files

FOLDER = "forcebalance"
_ELEMENTS = {
    "Bonds": "Bond",
    "Angles": "Angle",
    "ProperTorsions": "Proper",
    "ImproperTorsions": "Improper",
    "vdW": "Atom",
}
_GEOMETRIES_A_TARGET = 50


def write_valence_inputs(
    directory: Path, parameters: Parameters, used: Indices, widths: Floats, entries: Sequence[Entry]
) -> None:
    """Writes a target for each scan, and one for each batch of geometries."""
    files: dict[str, str] = {}
    targets: dict[str, dict[str, object]] = {}
    for number, entry in enumerate(e for e in entries if e.dihedral):
        name, degrees = (
            f"scan-{number + 1}",
            np.degrees(dihedrals(entry.coordinates, np.array([entry.dihedral]))[0]),
        )
        metadata = {"dihedrals": [entry.dihedral], "torsion_grid_ids": degrees.round().tolist()}
        files |= _structures(f"targets/{name}/scan", entry)
        files[f"targets/{name}/metadata.json"] = json.dumps(metadata)
        files[f"targets/{name}/qdata.txt"] = "".join(
            f"JOB {k}\nENERGY {energy / KCAL_PER_HARTREE:.10f}\n\n"
            for k, energy in enumerate(entry.energies)
        )
        sources = {"mol2": "scan.sdf", "pdb": "scan.pdb", "coords": "scan.xyz"}
        weighting = {"attenuate": 1, "energy_denom": 1.0, "energy_upper": 20.0}
        targets[name] = {"type": "TorsionProfile_SMIRNOFF", **sources, **weighting}
    for number, entry in enumerate(e for e in entries if not e.dihedral):
        name, stem = f"geometries-{number // _GEOMETRIES_A_TARGET + 1}", f"m{number + 1}"
        files |= _structures(f"targets/{name}/{stem}", entry)
        sources = {"geometry": f"{stem}.xyz", "topology": f"{stem}.pdb", "mol2": f"{stem}.sdf"}
        options = f"targets/{name}/optgeo_options.txt"
        files[options] = files.get(options, "") + _section("system", {"name": stem} | sources)
        targets[name] = {"type": "OptGeoTarget_SMIRNOFF", "weight": 0.1}
    # ForceBalance cannot minimise with constraints.
    _write(directory, parameters, used.tolist(), widths, targets, files, keep_constraints=False)


def write_vdw_inputs(
    directory: Path,
    parameters: Parameters,
    used: Indices,
    widths: Floats,
    properties: Sequence[Property],
    scales: Mapping[str, float],
) -> None:
    """Writes one target, which asks an Evaluator server on this machine's port 8000."""
    kinds = sorted({p.kind for p in properties})
    options = {
        "connection_options": {"server_address": "localhost", "server_port": 8000},
        "estimation_options": {
            "calculation_layers": ["SimulationLayer"],
            # ForceBalance fills in no default, and the server dies without one.
            "batch_mode": {
                "@type": "openff.evaluator.client.client.BatchMode",
                "value": "SharedComponents",
            },
        },
        "data_set_path": "properties.json",
        "weights": dict.fromkeys(kinds, 1.0),
        "denominators": {
            kind: {
                "@type": "openff.evaluator.unit.Quantity",
                "value": scales[kind],
                "unit": UNITS[kind],
            }
            for kind in kinds
        },
        "polling_interval": 60,
    }
    files = {
        "targets/liquids/options.json": json.dumps(options, indent=1),
        "targets/liquids/properties.json": to_evaluator_json(properties),
    }
    targets = {"liquids": {"type": "Evaluator_SMIRNOFF", "evaluator_input": "options.json"}}
    _write(directory, parameters, used.tolist(), widths, targets, files, keep_constraints=True)


def _write(
    directory: Path,
    parameters: Parameters,
    moving: Sequence[int],
    widths: Floats,
    targets: Mapping[str, Mapping[str, object]],
    files: dict[str, str],
    *,
    keep_constraints: bool,
) -> None:
    force_field = copy.deepcopy(parameters.force_field)
    if not keep_constraints and "Constraints" in force_field.registered_parameter_handlers:
        force_field.deregister_parameter_handler("Constraints")
    marks: dict[tuple[str, str], list[str]] = {}
    priors: dict[str, list[float]] = {}
    for k in moving:
        key = parameters.keys[k]
        name, parameter = attribute_name(key), force_field[key.section][key.smirks]
        name = "rmin_half" if name == "sigma" and "rmin_half" in parameter.to_dict() else name
        marks.setdefault(key[:2], []).append(name)
        # A prior is in the unit that the file has, and covers all numbers of one kind.
        scale = getattr(parameter, name).m / parameters.start[k] if key.term is None else 1
        kind = f"{key.section}/{_ELEMENTS[key.section]}/{name.rstrip('0123456789')}"
        priors.setdefault(kind, []).append(scale * widths[k])
    for (section, smirks), names in marks.items():
        force_field[section][smirks].add_cosmetic_attribute("parameterize", ", ".join(names))
    lines = [f"  {kind} : {np.median(values):.4g}" for kind, values in priors.items()]
    options = {
        "jobtype": "optimize",
        "forcefield": "force-field.offxml",
        "penalty_type": "L2",
        "penalty_additive": 0.01,
        "maxstep": 15,
        "trust0": 0.5,
        "constrain_charge": "false",
        "priors": "\n".join(["", *lines, "/priors"]),
    }
    sections = [_section("target", {"name": name, **target}) for name, target in targets.items()]
    files["optimize.in"] = _section("options", options) + "".join(sections)
    files["forcefield/force-field.offxml"] = force_field.to_string()
    write_files({directory / FOLDER / name: text.encode() for name, text in files.items()})


def _section(name: str, options: Mapping[str, object]) -> str:
    return "".join([f"${name}\n", *(f"{k} {value}\n" for k, value in options.items()), "$end\n\n"])


def _structures(stem: str, entry: Entry) -> dict[str, str]:
    molecule, frames = Chem.Mol(entry.molecule, True), []
    molecule.AddConformer(Chem.Conformer(molecule.GetNumAtoms()))
    for positions in entry.coordinates:
        molecule.GetConformer().SetPositions(positions)
        frames.append(Chem.MolToXYZBlock(molecule))
    return {
        f"{stem}.xyz": "".join(frames),
        f"{stem}.sdf": f"{Chem.MolToMolBlock(molecule)}$$$$\n",
        f"{stem}.pdb": Chem.MolToPDBBlock(molecule, flavor=8),  # no repeats for bond orders
    }
