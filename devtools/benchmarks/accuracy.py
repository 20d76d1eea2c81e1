"""Measures ani8 on public test sets."""

import argparse
import itertools
from pathlib import Path

import joblib
import numpy as np
import openmm
from datasets import read_profiles, rotamer_rmse
from openff.toolkit import Molecule
from rdkit import Chem
from rdkit.Chem import Draw

import openff_ani
from openff_ani.geometry import dihedrals, distances
from openff_ani.molecules import atomic_numbers, bond_indices, embed
from openff_ani.training.molecules import neutralise
from openff_ani.units import KJ_PER_KCAL
from openff_ml.geometries import Entry
from openff_ml.readers import from_smiles, read_records

_PHOSPHORUS_DRUGS = (
    "C[C@H](Cn1cnc2c(N)ncnc21)OCP(=O)(O)O",  # tenofovir
    "O=P1(N(CCCl)CCCl)NCCCO1",  # cyclophosphamide
    "O=CN(O)CCCP(=O)(O)O",  # fosmidomycin
    "CCOC(=O)CC(SP(=S)(OC)OC)C(=O)OCC",  # malathion
    "O=P(O)(O)C(O)(Cc1cccnc1)P(=O)(O)O",  # risedronic acid
)


def ani(data: Path) -> None:
    """Prints the mean rotamer RMSE of single points, and draws the worst in worst-cases.png."""
    model, worst = openff_ani.load("ani8"), []
    for name in ("genentech62", "torsionnet500", "torsiontest-half", "hutchison-conformers"):
        profiles = read_profiles(data / f"qm/{name}.sdf.gz")
        results = model.evaluate_many((atomic_numbers(p.molecule), p.coordinates) for p in profiles)
        pairs = zip(results, profiles, strict=True)
        scores = np.array([rotamer_rmse(result.energies, p.energies) for result, p in pairs])
        with_p = np.array([15 in atomic_numbers(profile.molecule) for profile in profiles])
        for group, values in (("without P", scores[~with_p]), ("with P", scores[with_p])):
            if len(values):
                print(f"{name}, {group}: {values.mean():.2f} kcal/mol over {len(values)}")
        if profiles[0].dihedral:
            worst += [(f"{name}: {scores[k]:.1f}", profiles[k]) for k in scores.argsort()[:-4:-1]]
    legends, chosen = zip(*worst, strict=True)
    molecules, bonds = zip(*map(_flatten, chosen), strict=True)
    options = {"legends": legends, "highlightAtomLists": bonds, "subImgSize": (280, 190)}
    Draw.MolsToGridImage(molecules, 3, **options).quantize(32).save("worst-cases.png")


def _flatten(profile: Entry) -> tuple[Chem.Mol, list[int]]:
    """Returns a scan's molecule without hydrogens or coordinates, and the atoms of its bond."""
    is_heavy = atomic_numbers(profile.molecule) > 1
    bond = (is_heavy.cumsum() - 1)[list(profile.dihedral[1:3])].tolist()
    return Chem.RemoveAllHs(Chem.Mol(profile.molecule, True)), bond


def dynamics(data: Path) -> None:
    """Runs 15 random industry molecules, and 5 drugs with P, for 10 ps at 500 K and 0.5 ps free."""
    records = read_records(data / "molecules/industry-benchmark-v1.1.smi.gz")
    drawn = (records[k].smiles() for k in np.random.default_rng(0).permutation(len(records)))
    neutral = (
        s for s in drawn if "Br" not in s and "I" not in s and neutralise(s) == Chem.CanonSmiles(s)
    )
    smiles = [*itertools.islice(neutral, 15), *_PHOSPHORUS_DRUGS]
    results = joblib.Parallel(-1, return_as="generator")(map(joblib.delayed(_heat), smiles))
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
        integrator.step(50)
        state = context.getState(getEnergy=True)
        totals.append((state.getPotentialEnergy() + state.getKineticEnergy())._value / KJ_PER_KCAL)
    lengths = distances(np.array(frames), bond_indices(molecule))[0]
    return float((lengths / lengths[0]).max()), float(np.ptp(totals))


def scans(data: Path) -> None:
    """Prints the error of relaxed scans that start from a SMILES, for 60 random molecules."""
    model, errors = openff_ani.load("ani8"), []
    profiles = read_profiles(data / "qm/torsionnet500.sdf.gz")
    for k in np.random.default_rng(0).permutation(len(profiles))[:60]:
        _, _, molecule, coordinates, energies, dihedral = profiles[k]
        scan = openff_ani.scan_torsion(Chem.Mol(molecule, True), dihedral, model)
        angles = np.degrees(dihedrals(coordinates, np.array([dihedral]))[0][:, 0])
        relaxed = np.interp(angles, scan.angles, scan.energies, period=360)
        errors.append((rotamer_rmse(relaxed, energies), np.std(relaxed - energies)))
    print(f"eq. 5, and less the mean offset: {np.mean(errors, 0).round(2)} kcal/mol")
    print(f"medians: {np.median(errors, 0).round(2)}")


if __name__ == "__main__":
    benchmarks = {"ani": ani, "dynamics": dynamics, "scans": scans}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data)
