"""Measures the shipped models and the bespoke fit on public test sets."""

import argparse
import tempfile
from pathlib import Path

import joblib
import numpy as np
import openmm
from datasets import Profile, read_charges, read_profiles, rotamer_rmse
from openff.toolkit import ForceField, Molecule
from rdkit import Chem

import openff_ani
import openff_gnncharges
import openff_ml
from openff_ani.molecules import atomic_numbers
from openff_ani.units import KJ_PER_KCAL
from openff_gnncharges.training.am1 import am1_charges, symmetrise
from openff_gnncharges.training.bcc import bond_corrections
from openff_ml.readers import from_smiles


def charges(data: Path) -> None:
    """Prints the RMSE to OpenEye's AM1-BCC-ELF10 charges, over the molecules that we accept."""
    for name in ("ligands-test", "freesolv-test"):
        rows = read_charges(data / f"charges/{name}.jsonl.gz")
        try:
            ours = [
                *openff_gnncharges.predict_charges(from_smiles(r["mapped_smiles"]) for r in rows)
            ]
        except openff_gnncharges.UnsupportedMoleculeError as error:
            ours = error.charges
        tables = [
            r["charges"] | {"ours": q} for r, q in zip(rows, ours, strict=True) if q is not None
        ]
        print(f"{name}: {len(tables)} of {len(rows)} accepted")
        for method in ("ours", "nagl_predicted", "ambertools"):
            errors = np.concatenate(
                [np.subtract(t[method], t["elf10"]) for t in tables if method in t]
            )
            print(f"  {method}: {np.sqrt(np.mean(errors**2)):.4f} e")


def labels(data: Path) -> None:
    """Prints the RMSE of our MOPAC labels to OpenEye's charges."""
    errors = []
    for row in read_charges(data / "charges/solvents.jsonl.gz"):
        molecule = from_smiles(row["mapped_smiles"])
        ours = symmetrise(molecule, am1_charges(molecule) + bond_corrections(molecule))
        errors.append(ours - row["charges"]["elf10"])
    print(f"solvents: {np.sqrt(np.mean(np.concatenate(errors) ** 2)):.4f} e")


def ani(data: Path) -> None:
    """Prints the mean rotamer RMSE of single points."""
    model = openff_ani.load("ani8")
    for name in ("genentech62", "torsionnet500", "torsiontest-half"):
        scores: dict[str, list[float]] = {}
        for profile in read_profiles(data / f"qm/{name}.sdf.gz"):
            numbers = atomic_numbers(profile.molecule)
            energies = model.evaluate(numbers, profile.coordinates).energies
            group = "with P" if 15 in numbers else "without P"
            scores.setdefault(group, []).append(rotamer_rmse(energies, profile.energies))
        for group, values in scores.items():
            print(f"{name}, {group}: {np.mean(values):.2f} kcal/mol over {len(values)} scans")


def torsions(data: Path, n_scans: int = 100) -> None:
    """Prints the profile RMSE to DFT before and after `parameterize`, for random scans."""
    profiles = read_profiles(data / "qm/torsiontest-half.sdf.gz")
    chosen = np.random.default_rng(0).permutation(len(profiles))[:n_scans]
    results = joblib.Parallel(-1)(joblib.delayed(_before_and_after)(profiles[k]) for k in chosen)
    errors = np.array([result for result in results if result])
    before, after = errors.mean(0)
    print(f"{len(errors)} of {n_scans} scans: {before:.2f} before, {after:.2f} kcal/mol after")
    print(f"worse by over 0.25 kcal/mol: {(errors[:, 1] > errors[:, 0] + 0.25).sum()}")


def _before_and_after(profile: Profile) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            outcome = openff_ml.parameterize(Chem.MolToSmiles(profile.molecule), folder, workers=1)
        except openff_ml.InputError as error:
            print(error)
            return []
    base = openff_gnncharges.with_charge_method(openff_ml.Settings.force_field)
    return [profile_rmse(force_field, profile) for force_field in (base, outcome.force_field)]


def profile_rmse(force_field: ForceField, profile: Profile) -> float:
    """Fixes the dihedral's atoms, tethers other heavy atoms, and minimises with OpenMM."""
    molecule = Molecule.from_rdkit(profile.molecule, allow_undefined_stereo=True)
    force_field.deregister_parameter_handler("Constraints")
    system = force_field.create_openmm_system(molecule.to_topology())
    tether = openmm.CustomExternalForce(f"{50 * KJ_PER_KCAL} * ((x-a)^2 + (y-b)^2 + (z-c)^2)")
    tether.setForceGroup(31)
    for name in "abc":
        tether.addPerParticleParameter(name)
    heavy = np.flatnonzero(atomic_numbers(profile.molecule) > 1).tolist()
    for atom in heavy:
        tether.addParticle(atom, [0, 0, 0])
    for atom in profile.dihedral:
        system.setParticleMass(atom, 0)
    system.addForce(tether)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    energies = []
    for positions in profile.coordinates / 10:
        for k, atom in enumerate(heavy):
            tether.setParticleParameters(k, atom, positions[atom])
        tether.updateParametersInContext(context)
        context.setPositions(positions)
        openmm.LocalEnergyMinimizer.minimize(context, 1.0)
        energy = context.getState(getEnergy=True, groups=set(range(31))).getPotentialEnergy()
        energies.append(energy.value_in_unit(openmm.unit.kilocalorie_per_mole))
    return float(np.std(energies - profile.energies))


if __name__ == "__main__":
    benchmarks = {"charges": charges, "labels": labels, "ani": ani, "torsions": torsions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data)
