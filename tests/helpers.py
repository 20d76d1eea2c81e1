import gzip
import json
from pathlib import Path

import numpy as np
import openmm
from openff.toolkit import Molecule
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from openff_ani.minimise import minimise
from openff_ani.molecules import atomic_numbers, bond_indices, embed
from openff_gnncharges import predict_charges
from openff_gnncharges.graph import to_graph
from openff_gnncharges.training.am1 import am1_charges
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.symmetry import symmetrise, symmetry_classes
from openff_ml import mm
from openff_ml.readers import from_smiles

ROOT = Path(__file__).parents[1]


def conformers(smiles, n=1):
    """Returns atomic numbers, and conformers in Å."""
    molecule = embed(from_smiles(smiles), n, seed=7)
    return atomic_numbers(molecule), np.array([c.GetPositions() for c in molecule.GetConformers()])


def to_openff(smiles):
    molecule = embed(from_smiles(smiles), 1, seed=7)
    return Molecule.from_rdkit(molecule, allow_undefined_stereo=True, hydrogens_are_explicit=True)


def am1bcc(molecule):
    """Runs MOPAC."""
    charges = am1_charges(molecule) + original_corrections().charges(to_graph(molecule))
    return symmetrise(symmetry_classes(molecule), charges)


def read_charge_set(path):
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def molblock(smiles, name=""):
    molecule = embed(from_smiles(smiles), 1, seed=7)
    molecule.SetProp("_Name", name)
    return Chem.MolToMolBlock(molecule)


def make_context(system, coordinates, integrator=None, platform="Reference"):
    integrator = integrator or openmm.VerletIntegrator(0.001)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(coordinates / 10)
    return context


def energy_and_forces(context):
    """In kcal/mol and kcal/mol/Å."""
    state = context.getState(getEnergy=True, getForces=True)
    energy = state.getPotentialEnergy().value_in_unit(openmm.unit.kilocalorie_per_mole)
    per_angstrom = openmm.unit.kilocalorie_per_mole / openmm.unit.angstrom
    return energy, state.getForces(asNumpy=True).value_in_unit(per_angstrom)


def system_charges(system):
    (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    return np.array(
        [force.getParticleParameters(i)[0]._value for i in range(force.getNumParticles())]
    )


def assert_runs(system, coordinates, picoseconds):
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
    integrator.setRandomNumberSeed(1)
    context = make_context(system, coordinates, integrator)
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=100)
    integrator.step(500 * picoseconds)
    energy, forces = energy_and_forces(context)
    assert np.isfinite(energy)
    assert np.abs(forces).max() < 1000


def mm_records(force_field, smiles, dihedral=None, n_conformers=1):
    """Returns SDF of a force field's own minima, or of its relaxed scan of a dihedral."""
    molecule = embed(from_smiles(smiles), n_conformers, seed=7)
    (charges,) = predict_charges([molecule])
    system = mm.build_system(force_field, molecule, mm.label(force_field, molecule), charges)
    starts, conformer = (
        [c.GetPositions() for c in molecule.GetConformers()],
        molecule.GetConformer(),
    )
    if dihedral:
        starts.clear()
        for angle in range(-165, 180, 30):
            rdMolTransforms.SetDihedralDeg(conformer, *dihedral, angle)
            starts.append(conformer.GetPositions())
        molecule.SetProp("dihedral", " ".join(map(str, dihedral)))
    molecule.SetProp("scan_id" if dihedral else "mol_id", smiles)
    bonds, held, records = bond_indices(molecule), dihedral or (), []
    minima = minimise(system.evaluate, np.array(starts), bonds, held=held, tolerance=1e-7)
    for positions, energy in zip(*minima[:2], strict=True):
        conformer.SetPositions(positions)
        molecule.SetProp("energy_kcal_mol", f"{energy:.5f}")
        records.append(Chem.SDWriter.GetText(molecule))
    return "".join(records)
