"""Measures the bespoke fit against Sage 2.3.0, which has its own charges if NAGL is installed."""

import time
from collections import Counter
from pathlib import Path

import numpy as np
import openmm
from datasets import read_charges, read_profiles, rotamer_rmse, run_one_of
from openff.toolkit import Molecule
from openff.units import unit
from rdkit import Chem
from rdkit.Chem import rdMolAlign
from sage import SAGE_GNN, describe_ratio, load_sage

import openff_ml
from openff_ani.molecules import atomic_numbers
from openff_ani.units import KJ_PER_KCAL
from openff_ml.bespoke.rotors import NotScannedError, make_rotor
from openff_ml.geometries import Entry, is_held_out, skeleton_key
from openff_ml.jobs import Runner
from openff_ml.readers import mapped_smiles

_BASES = ("openff-2.3.0.offxml", SAGE_GNN)
_REFERENCE = openmm.Platform.getPlatformByName("Reference")
_KCAL = openmm.unit.kilocalorie_per_mole


def torsions(data: Path, runner: Runner) -> None:
    """Prints the profile RMSE to DFT before and after `parameterize`, for 100 random scans."""
    profiles = read_profiles(data / "qm/torsiontest-half.sdf.gz")
    chosen = [profiles[k] for k in np.random.default_rng(0).permutation(len(profiles))[:100]]
    _compare(chosen, runner)


def stand_ins(data: Path, runner: Runner) -> None:
    """Prints the same for scans of ions, and of molecules with Br or I, that get stand-ins."""
    groups: dict[str, list[Entry]] = {}
    for name in ("torsiontest-half", "ccsdt59", "sage-train-torsions"):
        for profile in read_profiles(data / f"qm/{name}.sdf.gz", covered=False):
            try:
                changes = make_rotor(profile.molecule, profile.dihedral[1:3]).changes
            except NotScannedError:
                continue
            if changes:
                kind = "neutralised" if "neutralised" in "".join(changes) else "Cl for Br or I"
                groups.setdefault(kind, []).append(profile)
    for kind, profiles in groups.items():
        print(kind)
        _compare(profiles, runner)


def bases(data: Path, runner: Runner) -> None:
    """Prints the RMSE after `parameterize` from each base, for scans held out of sage-gnn's fit."""
    tested, errors = set((data / "never-train.txt").read_text().split()), []
    for profile in read_profiles(data / "qm/sage-train-torsions.sdf.gz", covered=None):
        key = skeleton_key(profile.molecule)
        if key not in tested and is_held_out(key, openff_ml.ValenceSettings.held_out):
            systems = [_fit(profile.molecule, runner, base) for base in _BASES]
            if all(systems):
                errors.append([profile_rmse(system, profile) for system in systems])
    print(f"{len(errors)} scans:", *zip(_BASES, np.mean(errors, 0).round(3).tolist(), strict=True))
    print(describe_ratio(*np.transpose(errors)))


def _compare(profiles: list[Entry], runner: Runner) -> None:
    errors = []
    for profile in profiles:
        if systems := _before_and_after(profile.molecule, runner):
            errors.append([profile_rmse(system, profile) for system in systems])
    before, after = np.transpose(errors)
    print(
        f"{len(errors)} of {len(profiles)} scans: {before.mean():.3f} before, {after.mean():.3f} "
        f"kcal/mol after, {describe_ratio(before, after)}; "
        f"{np.sum(after > before + 0.25)} are worse by over 0.25"
    )


def conformers(data: Path, runner: Runner) -> None:
    """Prints the errors of minimised conformers, for 30 random industry molecules."""
    profiles = read_profiles(data / "qm/industry-conformers.sdf.gz", covered=None)
    errors = []
    for k in np.random.default_rng(0).permutation(len(profiles))[:30]:
        if systems := _before_and_after(profiles[k].molecule, runner):
            errors.append([_conformer_errors(system, profiles[k]) for system in systems])
    print(f"{len(errors)} molecules; RMSE of relative energies in kcal/mol, and RMSD in Å")
    for name, average in (("mean", np.mean), ("median", np.median)):
        before, after = average(errors, axis=0).round(3)
        print(f"{name}: {before} before, {after} after")


def coverage(data: Path, runner: Runner) -> None:
    """Prints what becomes of the bonds of 100 random ligands, and builds each one's system."""
    rows = read_charges(data / "charges/ligands-test.jsonl.gz")
    smiles = [row["mapped_smiles"] for row in np.random.default_rng(0).choice(rows, 100, False)]
    start = time.perf_counter()
    outcome = openff_ml.parameterize(
        smiles, runner.cache / "coverage", workers=runner.workers, progress=True
    )
    print(f"{time.perf_counter() - start:.0f} s", outcome.errors, outcome.report["summary"])
    bonds = [bond for ligand in outcome.report["ligands"] for bond in ligand["bonds"]]
    counts = Counter(bond["status"] for bond in bonds if bond["status"] != "skipped")
    print(f"assessed: {(counts['fitted'] + counts['kept']) / counts.total():.1%}")
    for text in smiles:
        molecule = Molecule.from_mapped_smiles(text, allow_undefined_stereo=True)
        outcome.force_field.create_openmm_system(molecule.to_topology())
    print(f"systems built: {len(smiles)}")


def _before_and_after(molecule: Chem.Mol, runner: Runner) -> list[openmm.System]:
    """Returns unconstrained systems under Sage, and under the molecule's own force field."""
    if (after := _fit(molecule, runner, openff_ml.Settings.force_field)) is None:
        return []
    charged, (sage, charge) = Molecule.from_rdkit(molecule, True), load_sage()
    charged.partial_charges = charge(Molecule(charged)) * unit.elementary_charge
    return [
        sage.create_openmm_system(charged.to_topology(), charge_from_molecules=[charged]),
        after,
    ]


def _fit(molecule: Chem.Mol, runner: Runner, base: str) -> openmm.System | None:
    try:
        force_field = openff_ml.parameterize(
            mapped_smiles(molecule),
            runner.cache / "single",
            openff_ml.Settings(base),
            workers=runner.workers,
        ).force_field
    except openff_ml.InputError as error:
        print(error)
        return None
    force_field.deregister_parameter_handler("Constraints")
    return force_field.create_openmm_system(Molecule.from_rdkit(molecule, True).to_topology())


def _conformer_errors(system: openmm.System, profile: Entry) -> tuple[float, float]:
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), _REFERENCE)
    is_heavy, energies, rmsds = atomic_numbers(profile.molecule) > 1, [], []
    start, end = (Chem.RemoveAllHs(profile.molecule) for _ in range(2))
    for positions in profile.coordinates:
        context.setPositions(positions / 10)
        openmm.LocalEnergyMinimizer.minimize(context, 0.1)
        state = context.getState(getEnergy=True, getPositions=True)
        energies.append(state.getPotentialEnergy().value_in_unit(_KCAL))
        start.GetConformer().SetPositions(positions[is_heavy])
        end.GetConformer().SetPositions(10 * state.getPositions(asNumpy=True)._value[is_heavy])
        rmsds.append(rdMolAlign.GetBestRMS(end, start))
    return rotamer_rmse(np.array(energies), profile.energies), float(np.mean(rmsds))


def profile_rmse(system: openmm.System, profile: Entry) -> float:
    """Fixes the dihedral's atoms, tethers other heavy atoms, and minimises with OpenMM."""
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
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), _REFERENCE)
    energies = []
    for positions in profile.coordinates / 10:
        for k, atom in enumerate(heavy):
            tether.setParticleParameters(k, atom, positions[atom])
        tether.updateParametersInContext(context)
        context.setPositions(positions)
        openmm.LocalEnergyMinimizer.minimize(context, 1.0)
        energy = context.getState(getEnergy=True, groups=set(range(31))).getPotentialEnergy()
        energies.append(energy.value_in_unit(_KCAL))
    return float(np.std(energies - profile.energies))


if __name__ == "__main__":
    run_one_of(__doc__, torsions, stand_ins, bases, conformers, coverage)
