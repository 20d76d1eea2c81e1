"""The figures of a run, as the plain data of ``report.json``."""

import dataclasses
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from rdkit import Chem, rdBase

from openff_ani.geometry import Floats
from openff_ani.molecules import atom_label
from openff_ml import __version__
from openff_ml.bespoke.fitting import Verdict, Verdicts
from openff_ml.bespoke.ligands import Ligand
from openff_ml.bespoke.profiles import Baseline, rmse
from openff_ml.bespoke.rotors import NotScannedError
from openff_ml.bespoke.settings import Settings
from openff_ml.readers import is_undefined, mapped_smiles
from openff_ml.references import Reference

FORMAT_VERSION = 1
_PACKAGES = ("openff-toolkit", "openforcefields", "torch", "numpy")


def make_report(
    ligands: Sequence[Ligand],
    verdicts: Verdicts,
    errors: Sequence[str],
    settings: Settings,
    reference: Reference,
) -> dict[str, Any]:
    """Gathers the report. ``docs/parameterize.md`` describes its fields."""
    entries = list(map(_describe_ligand, ligands, verdicts))
    scans = {rotor.smiles for ligand in ligands for rotor in ligand.rotors.values()}
    statuses = Counter(bond["status"] for entry in entries for bond in entry["bonds"])
    return {
        "format_version": FORMAT_VERSION,
        "versions": {
            "openff-ml": __version__,
            "python": platform.python_version(),
            "rdkit": rdBase.rdkitVersion,
            **{name: metadata.version(name) for name in _PACKAGES},
        },
        "settings": {**dataclasses.asdict(settings), "reference_sha256": reference.checksum},
        "summary": {"ligands": len(entries), "scans": len(scans), "bonds": dict(statuses)},
        "errors": list(errors),
        "ligands": entries,
    }


def _describe_ligand(ligand: Ligand, verdicts: Mapping[tuple[int, int], Verdict]) -> dict[str, Any]:
    molecule, bonds = ligand.molecule, []
    for atoms, rotor in ligand.bonds.items():
        entry: dict[str, Any] = {
            "atoms": list(atoms),
            "label": "-".join(atom_label(molecule, i) for i in atoms),
        }
        if isinstance(rotor, NotScannedError):
            entry |= {"status": "uncovered" if rotor.rotatable else "skipped", "reason": str(rotor)}
        else:
            verdict = verdicts[atoms]
            entry |= {
                "status": verdict.status,
                "reason": verdict.reason,
                "dihedral": list(rotor.dihedral),
                "fragment": rotor.smiles,
                "fragment_changes": list(rotor.changes),
            }
            if verdict.baseline:
                entry |= describe_profiles(verdict.baseline, verdict.after)
        bonds.append(entry)

    return {
        "name": ligand.record.name,
        "smiles": Chem.MolToSmiles(Chem.RemoveHs(molecule)),
        "mapped_smiles": mapped_smiles(molecule),
        "net_charge": Chem.GetFormalCharge(molecule),
        "undefined_stereo": is_undefined(Chem.FindPotentialStereo(Chem.RemoveHs(molecule))),
        "charges": None if ligand.charges is None else ligand.charges.round(6).tolist(),
        "bonds": bonds,
    }


def describe_profiles(baseline: Baseline, after: Floats | None = None) -> dict[str, Any]:
    """Returns a scan's errors, and its profiles at the level of the reference's."""
    before = baseline.relaxed["energies"]
    scan = baseline.scan | {"before": before, "after": before if after is None else after}
    reference, spread = scan["energies"], scan["uncertainty"]
    counted = baseline.usable if baseline.usable.any() else ~baseline.usable
    profiles = {"angles_deg": scan["angles"], "reference": reference, "spread": spread}
    for name in ("before", "after"):
        profiles[name] = scan[name] - (scan[name] - reference)[counted].mean()
    faults = np.select(
        [~scan["intact"], ~scan["converged"], ~baseline.usable],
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
