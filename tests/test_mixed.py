import numpy as np
import openmm
import openmmml
import pytest
from helpers import conformers, energy_and_forces, make_context, to_openff
from openff.toolkit import ForceField, Topology
from openff.units import unit

from openff_ani import UnsupportedSystemError, create_mixed_system
from openff_gnncharges import with_charge_method

LIGAND = "CCCCCC(=O)NCCO"  # long enough to have pairs beyond the cutoff
BOX = np.array([[24.0, 0, 0], [2, 24, 0], [-3, 1, 24]])
N_WATER = 6


def nonbonded(system):
    return next(f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))


def solvate(smiles, box):
    """Puts the ligand between two waters, in the order of the atoms and in space."""
    water, ligand = conformers("O")[1][0], conformers(smiles)[1][0]
    topology = Topology.from_molecules([to_openff("O"), to_openff(smiles), to_openff("O")])
    topology.box_vectors = None if box is None else box * unit.angstrom
    system = with_charge_method(ForceField("openff-2.2.1.offxml")).create_openmm_system(topology)
    x = np.vstack([water + ligand.min(0) - 1, ligand, water + ligand.max(0) + 1])
    return topology, system, list(range(3, 3 + len(ligand))), x


@pytest.fixture(scope="module")
def periodic():
    return solvate(LIGAND, BOX)


def test_only_the_ligands_own_energy_is_replaced(ani8):
    topology, system, atoms, x = solvate(LIGAND, None)
    before = openmm.XmlSerializer.serialize(system)
    mixed = create_mixed_system(topology, system, atoms, ani8)
    force_field = with_charge_method(ForceField("openff-2.2.1.offxml"))
    alone = force_field.create_openmm_system(to_openff(LIGAND).to_topology())
    energy, forces = energy_and_forces(make_context(system, x))
    own_energy, own_forces = energy_and_forces(make_context(alone, x[atoms]))
    learned = ani8.evaluate(conformers(LIGAND)[0], x[atoms])
    forces[atoms] += learned.forces[0] - own_forces

    found = energy_and_forces(make_context(mixed, x))
    assert found[0] == pytest.approx(energy - own_energy + learned.energies[0], abs=5e-3)
    assert found[1] == pytest.approx(forces, abs=5e-3)
    assert mixed.getNumConstraints() == N_WATER
    assert openmm.XmlSerializer.serialize(system) == before


@pytest.mark.parametrize("method", ["PME", "CutoffPeriodic"])
@pytest.mark.parametrize("platform", ["Reference", "CPU"])
def test_interpolation_runs_from_the_force_field_to_the_model(ani8, periodic, method, platform):
    topology, system, atoms, x = periodic
    system = openmm.XmlSerializer.clone(system)
    nonbonded(system).setNonbondedMethod(getattr(openmm.NonbondedForce, method))
    blended = create_mixed_system(topology, system, atoms, ani8, interpolate=True)
    context = make_context(openmm.XmlSerializer.clone(blended), x, platform=platform)
    start = energy_and_forces(make_context(system, x))
    end = energy_and_forces(make_context(create_mixed_system(topology, system, atoms, ani8), x))
    for share in (1, 0.3, 0):
        context.setParameter("lambda_interpolate", share)
        for found, first, last in zip(energy_and_forces(context), start, end, strict=True):
            assert found == pytest.approx(first + share * (last - first), abs=0.02)


@pytest.mark.parametrize("interpolate", [False, True])
def test_the_order_of_atoms_and_box_shifts_change_nothing(ani8, periodic, interpolate):
    topology, system, atoms, x = periodic
    rng = np.random.default_rng(0)
    cases = [(atoms, x), (rng.permutation(atoms), x + rng.integers(-2, 3, x.shape) @ BOX)]
    energies = []
    for order, positions in cases:
        mixed = create_mixed_system(
            topology.to_openmm(), system, order, ani8, interpolate=interpolate
        )
        context = make_context(mixed, positions)
        if interpolate:
            context.setParameter("lambda_interpolate", 0.5)
        energies.append(energy_and_forces(context)[0])
    assert energies[0] == pytest.approx(energies[1], abs=5e-3)


def test_an_ion_that_only_the_force_field_shows_is_refused(ani8):
    topology, system, atoms, _ = solvate("[O-]c1ccc([O-])cc1", None)
    with pytest.raises(UnsupportedSystemError, match="index 3 has a net charge of -2"):
        create_mixed_system(topology.to_openmm(), system, atoms, ani8)


def test_openmm_ml_finds_the_model_and_mixes_as_we_do(ani8, periodic):
    topology, system, atoms, x = periodic
    theirs = openmmml.MLPotential("ani8").createMixedSystem(topology.to_openmm(), system, atoms)
    ours = create_mixed_system(topology, system, atoms, ani8)
    for found, expected in zip(
        *(energy_and_forces(make_context(s, x)) for s in (ours, theirs)), strict=True
    ):
        assert found == pytest.approx(expected, abs=5e-3)
