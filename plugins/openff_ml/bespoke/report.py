"""The figures of a run, as the plain data of ``report.json``."""

import dataclasses
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.molecules import atom_label
from openff_ml import __version__
from openff_ml.bespoke.fitting import rmse
from openff_ml.bespoke.ligands import Ligand
from openff_ml.bespoke.rotors import NotScannedError
from openff_ml.bespoke.settings import Settings
from openff_ml.storage import Arrays

FORMAT_VERSION = 1
_PACKAGES = ("openff-toolkit", "openforcefields", "torch", "numpy")


def make_report(
    ligands: Sequence[Ligand],
    scans: Mapping[str, Arrays],
    fits: Mapping[str, Arrays],
    errors: Sequence[str],
    settings: Settings,
    reference_checksum: str,
) -> dict[str, Any]:
    """Gathers the report. ``docs/parameterize.md`` describes its fields."""
    entries = [_describe_ligand(ligand, scans, fits) for ligand in ligands]
    statuses = Counter(bond["status"] for entry in entries for bond in entry["bonds"])
    return {
        "format_version": FORMAT_VERSION,
        "versions": {
            "openff-ml": __version__,
            "python": platform.python_version(),
            "rdkit": rdBase.rdkitVersion,
            **{name: metadata.version(name) for name in _PACKAGES},
        },
        "settings": {**dataclasses.asdict(settings), "reference_sha256": reference_checksum},
        "summary": {"ligands": len(entries), "scans": len(scans), "bonds": dict(statuses)},
        "errors": list(errors),
        "ligands": entries,
    }


def _describe_ligand(
    ligand: Ligand, scans: Mapping[str, Arrays], fits: Mapping[str, Arrays]
) -> dict[str, Any]:
    molecule, bonds = ligand.molecule, []
    for atoms, rotor in ligand.bonds.items():
        entry: dict[str, Any] = {
            "atoms": list(atoms),
            "label": "-".join(atom_label(molecule, i) for i in atoms),
        }
        if isinstance(rotor, NotScannedError):
            entry |= {"status": "uncovered" if rotor.rotatable else "skipped", "reason": str(rotor)}
        else:
            fit = fits[rotor.smiles]
            entry |= {
                "status": str(fit["status"]),
                "reason": str(fit["reason"]),
                "dihedral": list(rotor.dihedral),
                "fragment": rotor.smiles,
                "fragment_changes": list(rotor.changes),
            }
            if "usable" in fit:
                entry |= _describe_profiles(scans[rotor.smiles] | fit)
        bonds.append(entry)

    mapped = Chem.Mol(molecule)
    for atom in mapped.GetAtoms():
        atom.SetAtomMapNum(atom.GetIdx() + 1)
    return {
        "name": ligand.record.name,
        "smiles": Chem.MolToSmiles(Chem.RemoveHs(molecule)),
        "mapped_smiles": Chem.MolToSmiles(mapped),
        "net_charge": Chem.GetFormalCharge(molecule),
        "undefined_stereo": any(
            element.specified == Chem.StereoSpecified.Unspecified
            for element in Chem.FindPotentialStereo(Chem.RemoveHs(molecule))
        ),
        "charges": None if ligand.charges is None else ligand.charges.round(6).tolist(),
        "bonds": bonds,
    }


def _describe_profiles(scan: Arrays) -> dict[str, Any]:
    reference, spread = scan["energies"], scan["uncertainty"]
    counted = scan["usable"] if scan["usable"].any() else ~scan["usable"]
    profiles = {"angles_deg": scan["angles"], "reference": reference, "spread": spread}
    for name in ("before", "after"):
        profiles[name] = scan[name] - (scan[name] - reference)[counted].mean()
    faults = np.select(
        [~scan["intact"], ~scan["converged"], ~scan["usable"]],
        ["bonds changed", "not converged", "high spread"],
        "",
    )
    return {
        "rmse_before": round(rmse(scan["before"], reference, counted), 3),
        "rmse_after": round(rmse(scan["after"], reference, counted), 3),
        "spread": round(float(np.sqrt(np.mean(spread[counted] ** 2))), 3),
        "profiles": {name: values.round(3).tolist() for name, values in profiles.items()}
        | {"left_out": faults.tolist()},
    }
