"""Measures ani8 and the bespoke fit on public test sets."""

import argparse
import itertools
import tempfile
from pathlib import Path

import joblib
import numpy as np
import openmm
from datasets import Profile, read_profiles, rotamer_rmse
from openff.toolkit import ForceField, Molecule
from rdkit import Chem

import openff_ani
import openff_gnncharges
import openff_ml
from openff_ani.geometry import distances
from openff_ani.molecules import atomic_numbers, bond_indices, embed
from openff_ani.training.molecules import neutralise
from openff_ani.units import KJ_PER_KCAL
from openff_ml.readers import from_smiles, read_records

_PHOSPHORUS_DRUGS = (
    "C[C@H](Cn1cnc2c(N)ncnc21)OCP(=O)(O)O",  # tenofovir
    "O=P1(N(CCCl)CCCl)NCCCO1",  # cyclophosphamide
    "O=CN(O)CCCP(=O)(O)O",  # fosmidomycin
    "CCOC(=O)CC(SP(=S)(OC)OC)C(=O)OCC",  # malathion
    "O=P(O)(O)C(O)(Cc1cccnc1)P(=O)(O)O",  # risedronic acid
)


def ani(data: Path) -> None:
    """Prints the mean rotamer RMSE of single points, and the worst molecules."""
    model = openff_ani.load("ani8")
    sets = dict.fromkeys(("genentech62", "torsionnet500", "torsiontest-half"), "scan_id")
    for name, key in (sets | {"hutchison-conformers": "mol_id"}).items():
        profiles = read_profiles(data / f"qm/{name}.sdf.gz", key)
        results = model.evaluate_many((atomic_numbers(p.molecule), p.coordinates) for p in profiles)
        pairs = zip(results, profiles, strict=True)
        scores = np.array([rotamer_rmse(result.energies, p.energies) for result, p in pairs])
        with_p = np.array([15 in atomic_numbers(profile.molecule) for profile in profiles])
        for group, values in (("without P", scores[~with_p]), ("with P", scores[with_p])):
            if len(values):
                print(f"{name}, {group}: {values.mean():.2f} kcal/mol over {len(values)}")
        for k in scores.argsort()[:-4:-1]:
            print(f"  {scores[k]:.1f} {Chem.MolToSmiles(Chem.RemoveHs(profiles[k].molecule))}")


def dynamics(data: Path) -> None:
    """Runs 15 random industry molecules, and 5 drugs with P, for 10 ps at 500 K and 1 ps free."""
    records = read_records(data / "molecules/industry-benchmark-v1.1.smi.gz")
    drawn = (records[k].smiles() for k in np.random.default_rng(0).permutation(len(records)))
    neutral = (
        s for s in drawn if "Br" not in s and "I" not in s and neutralise(s) == Chem.CanonSmiles(s)
    )
    smiles = [*itertools.islice(neutral, 15), *_PHOSPHORUS_DRUGS]
    results = joblib.Parallel(-1)(map(joblib.delayed(_heat), smiles))
    for text, (stretch, drift) in zip(smiles, results, strict=True):
        print(f"longest bond {stretch:.2f} of its start, energy range {drift:.2f} kcal/mol: {text}")


def _heat(smiles: str) -> tuple[float, float]:
    molecule = embed(from_smiles(smiles), 1, seed=1)
    topology = Molecule.from_rdkit(molecule, allow_undefined_stereo=True).to_topology()
    integrator = openmm.CompoundIntegrator()
    integrator.addIntegrator(thermostat := openmm.LangevinMiddleIntegrator(500, 2, 0.001))
    integrator.addIntegrator(openmm.VerletIntegrator(0.00025))
    thermostat.setRandomNumberSeed(1)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(openff_ani.create_system(topology), integrator, platform)
    context.setPositions(molecule.GetConformer().GetPositions() / 10)
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=50)
    context.setVelocitiesToTemperature(500, 1)
    frames, totals = [], []
    for _ in range(201):
        frames.append(context.getState(getPositions=True).getPositions(asNumpy=True)._value)
        integrator.step(50)
    integrator.setCurrentIntegrator(1)
    for _ in range(40):
        integrator.step(100)
        state = context.getState(getEnergy=True)
        totals.append((state.getPotentialEnergy() + state.getKineticEnergy())._value / KJ_PER_KCAL)
    lengths = distances(np.array(frames), bond_indices(molecule))[0]
    return float((lengths / lengths[0]).max()), float(np.ptp(totals))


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
    benchmarks = {"ani": ani, "dynamics": dynamics, "torsions": torsions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data)
