"""Simulates a protein, a parameterised ligand and water under one force field.

    devtools/run python examples/protein_ligand.py examples/peptide.pdb -o example-output/complex

The PDB file must hold only protein, with its hydrogens. The ligand starts in the water beside it;
to start from a docked pose, load the ligand with ``Molecule.from_file`` and do not move it.
"""

import argparse
from pathlib import Path

import numpy as np
import openmm
import openmm.app
from openff.toolkit import ForceField, Molecule, Topology
from openff.units import unit
from scipy.spatial import KDTree

import openff_gnncharges
import openff_ml

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("protein", help="a PDB file")
parser.add_argument("--ligand", default="CC(=O)Nc1ccc(O)cc1", help="a SMILES")
parser.add_argument("--steps", type=int, default=250, help="of 2 fs each")
parser.add_argument("-o", "--output", type=Path, required=True)
options = parser.parse_args()

# The protein is charged as one molecule for each chain.
chains = list(Topology.from_pdb(options.protein).molecules)
for chain in chains:
    chain.assign_partial_charges(
        "gnn-am1bcc", toolkit_registry=openff_gnncharges.GNNToolkitWrapper()
    )
    print(f"Charged {chain.n_atoms} atoms; they sum to {chain.partial_charges.m.sum():+.3f} e")

# The ligand's charges and torsions come from the force field that is made for it.
openff_ml.parameterize(options.ligand, options.output)
force_field = ForceField(str(options.output / "force-field.offxml"))
ligand = Molecule.from_smiles(options.ligand, allow_undefined_stereo=True)
ligand.generate_conformers(n_conformers=1)

# Put the ligand beside the protein, and both in the middle of a box. Lengths are in nm.
protein = np.concatenate([chain.conformers[0].m_as("nm") for chain in chains])
pose = ligand.conformers[0].m_as("nm")
pose += protein[protein[:, 0].argmax()] - pose[pose[:, 0].argmin()] + [0.4, 0, 0]
solute = np.concatenate([protein, pose])
size = np.maximum(np.ptp(solute, axis=0) + 1.2, 2.4)
solute -= (solute.max(axis=0) + solute.min(axis=0)) / 2

# Fill the box with water, clear the solute's space, and swap some waters for counter-ions.
box = openmm.app.Modeller(openmm.app.Topology(), [])
box.addSolvent(openmm.app.ForceField("tip3p.xml"), boxSize=openmm.Vec3(*size))
waters = np.array(box.positions.value_in_unit(openmm.unit.nanometer)).reshape(-1, 3, 3)
waters = waters[KDTree(solute).query(waters)[0].min(axis=1) > 0.2]
waters = np.random.default_rng(0).permutation(waters)
charge = round(sum(molecule.total_charge.m for molecule in [*chains, ligand]))
ions, waters = waters[: abs(charge), 0], waters[abs(charge) :]

ion = Molecule.from_smiles("[Cl-]" if charge > 0 else "[Na+]")
water = Molecule.from_mapped_smiles("[O:1]([H:2])[H:3]")
topology = Topology.from_molecules([*chains, ligand, *[ion] * len(ions), *[water] * len(waters)])
topology.box_vectors = np.diag(size) * unit.nanometer
positions = np.concatenate([solute, ions, waters.reshape(-1, 3)]) + size / 2

# Identical chains need to be listed only once.
distinct = [chain for k, chain in enumerate(chains) if chain not in chains[:k]]
system = force_field.create_openmm_system(topology, charge_from_molecules=distinct)
integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
simulation = openmm.app.Simulation(topology.to_openmm(), system, integrator)
simulation.context.setPositions(positions)
simulation.minimizeEnergy(maxIterations=30)
simulation.context.setVelocitiesToTemperature(300)
simulation.step(options.steps)

state = simulation.context.getState(getEnergy=True, getPositions=True)
with (options.output / "final.pdb").open("w") as file:
    openmm.app.PDBFile.writeFile(simulation.topology, state.getPositions(), file)
energy = state.getPotentialEnergy().value_in_unit(openmm.unit.kilocalorie_per_mole)
print(f"{topology.n_atoms} atoms ran {options.steps} steps; potential energy {energy:.0f} kcal/mol")
