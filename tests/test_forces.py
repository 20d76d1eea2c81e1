import subprocess
import sys

import numpy as np
import openmm
import pytest
from helpers import conformers, energy_and_forces, make_context, to_openff
from openff.toolkit import Topology
from openff.units import unit

from openff_ani import UnsupportedSystemError, create_force, create_system

LIGAND = "FC(Cl)SP(=O)(N)OC"


@pytest.mark.parametrize("platform", ["Reference", "CPU"])
def test_the_force_agrees_with_evaluate_even_after_saving(ani8, platform):
    numbers, x = conformers(LIGAND)
    system = create_system(to_openff(LIGAND).to_topology().to_openmm(), ani8)
    system = openmm.XmlSerializer.deserialize(openmm.XmlSerializer.serialize(system))
    energy, forces = energy_and_forces(make_context(system, x[0], platform=platform))
    expected = ani8.evaluate(numbers, x)
    assert energy == pytest.approx(expected.energies[0], abs=2e-3)
    assert forces == pytest.approx(expected.forces[0], abs=5e-3)


def test_only_the_chosen_atoms_count(ani8):
    numbers, x = conformers("CCO")
    topology = Topology.from_molecules([to_openff("[Br-]"), to_openff("CCO")])
    system = openmm.System()
    for _ in range(10):
        system.addParticle(1.0)
    system.addForce(create_force(topology, ani8, atoms=range(9, 0, -1)))
    energy, forces = energy_and_forces(make_context(system, np.vstack([[1, 1, 1], x[0]])))
    expected = ani8.evaluate(numbers, x)
    assert energy == pytest.approx(expected.energies[0], abs=2e-3)
    assert forces == pytest.approx(np.vstack([[0, 0, 0], expected.forces[0]]), abs=5e-3)


def test_a_periodic_force_ignores_whole_box_shifts(ani8):
    numbers, x = conformers("CCO")
    topology, box = (
        to_openff("CCO").to_topology(),
        np.array([[20.0, 0, 0], [3, 20, 0], [-2, 4, 20]]),
    )
    topology.box_vectors = box * unit.angstrom
    shifted = x[0] + np.random.default_rng(0).integers(-2, 3, (9, 3)) @ box
    energy, _ = energy_and_forces(make_context(create_system(topology, ani8), shifted))
    assert energy == pytest.approx(ani8.evaluate(numbers, x).energies[0], abs=2e-3)


def test_dynamics_conserves_energy(ani8):
    integrator = openmm.VerletIntegrator(0.00025)
    system = create_system(to_openff("CC(=O)NC").to_topology(), ani8)
    context = make_context(system, conformers("CC(=O)NC")[1][0], integrator)
    totals = []
    for _ in range(10):
        integrator.step(40)
        state = context.getState(getEnergy=True)
        totals.append((state.getPotentialEnergy() + state.getKineticEnergy())._value)
    assert state.getKineticEnergy()._value > 3
    assert np.ptp(totals) < 0.5


def test_a_saved_system_opens_in_another_folder_and_process(ani8, tmp_path):
    numbers, x = conformers("CCO")
    system = create_system(to_openff("CCO").to_topology(), ani8)
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    script = f"""
import openmm, openmmtorch
system = openmm.XmlSerializer.deserialize(open("system.xml").read())
context = openmm.Context(system, openmm.VerletIntegrator(0.001))
context.setPositions({(x[0] / 10).tolist()})
print(context.getState(getEnergy=True).getPotentialEnergy()._value / 4.184)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(ani8.evaluate(numbers, x).energies[0], abs=0.02)


@pytest.mark.parametrize(
    "smiles",
    [
        "[NH3+]C(CC(=O)[O-])CCNC(N)=[NH+]CC(=O)[O-]",
        "O=[N+]([O-])C(=C(N)N)[N+](=O)[O-]",
        "OS(=O)(=O)CS(=O)CP(=O)(O)O",
        "NC(N)=NCCN=C(N)N",
        "NC(=S)NCCNC(N)=O",
    ],
)
def test_neutral_molecules_are_not_taken_for_ions(ani8, smiles):
    assert create_force(to_openff(smiles).to_topology().to_openmm(), ani8).getOutputsForces()


@pytest.mark.parametrize(
    ("smiles", "as_openmm", "atoms", "message"),
    [
        ("[O-]C(=O)C(=O)[O-]", False, None, "net charge of -2"),
        ("C[NH3+]", True, None, "odd number of electrons"),
        ("[O-]C(=O)C(=O)[O-]", True, None, "net charge of -2"),
        ("[NH3+]CCNC(N)=[NH2+]", True, None, "net charge of \\+2"),
        ("COP(=O)([O-])[O-]", True, None, "net charge of -2"),
        ("CBr", False, None, "atom 2 is bromine"),
        ("CCO", False, [0, 1], "cuts the bond"),
    ],
)
def test_systems_outside_the_domain_are_refused(ani8, smiles, as_openmm, atoms, message):
    topology = to_openff(smiles).to_topology()
    with pytest.raises(UnsupportedSystemError, match=message):
        create_force(topology.to_openmm() if as_openmm else topology, ani8, atoms)
