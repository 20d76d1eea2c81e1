"""The parts of a free energy calculation, against OpenMM and against exact answers."""

import copy
import itertools

import numpy as np
import openmm
import pytest
from helpers import make_context
from openff.toolkit import ForceField, Quantity
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from openff_ani.geometry import dihedrals
from openff_ani.units import KJ_PER_KCAL
from openff_gnncharges import with_charge_method
from openff_ml import HydrationSettings
from openff_ml.hydration import stages
from openff_ml.hydration.analysis import Samples, estimate
from openff_ml.hydration.blending import Blending, count_blends
from openff_ml.hydration.calculation import Calculation
from openff_ml.hydration.decoupling import Decoupling
from openff_ml.hydration.exchange import Turner, count_turns, shuffle
from openff_ml.hydration.planning import plan_solute, plan_solvent
from openff_ml.readers import from_smiles
from openff_ml.simulation.engine import (
    Conditions,
    Frame,
    Simulation,
    SimulationError,
    unpack_frames,
)
from openff_ml.simulation.packing import liquid_edge, shape
from openff_ml.simulation.systems import BuildSystem, find_force, load_system

SOLUTE, N_ATOMS, N_WATERS = "OCCO", 10, 113
CONDITIONS = Conditions(298.15, 1.0, 0.004, 0.7)
SAGE = with_charge_method("openff-2.3.0.offxml").to_string()


def build(*components, edge=None, force_field=SAGE):
    return BuildSystem(force_field, components, edge).run()["system"]


def energy(xml, positions, edge=None):
    """In kJ/mol, with the force field's own cutoff and a converged Ewald sum."""
    system = load_system(xml)
    find_force(system, openmm.NonbondedForce).setEwaldErrorTolerance(1e-6)
    context = make_context(system, 10 * positions)
    if edge:
        context.setPeriodicBoxVectors(*(edge * np.eye(3)))
    return context.getState(getEnergy=True).getPotentialEnergy()._value


@pytest.fixture(scope="module")
def wet():
    return build((SOLUTE, 1), ("O", N_WATERS), edge=1.5)


@pytest.fixture(scope="module")
def frame(wet):
    job = stages.Solvate((wet,), SOLUTE, CONDITIONS, (0,), ("O", N_WATERS), 1)
    return unpack_frames(job.run())[0]


def decoupling(xml, smiles=SOLUTE):
    return Decoupling(load_system(xml), from_smiles(smiles), CONDITIONS, np.random.default_rng(0))


def test_the_box_has_the_density_of_water(frame):
    assert (N_WATERS * 18.015 + 62.07) / 602.2 / frame.edge**3 == pytest.approx(1, abs=0.08)


def test_the_ends_differ_by_the_force_fields_own_interaction_energy(wet, frame):
    # Eight copies make a box that is large enough for the force field's cutoff.
    shifts = frame.edge * np.array(list(itertools.product((0, 1), repeat=3)))[:, None]
    solute, water = frame.positions[:N_ATOMS], frame.positions[N_ATOMS:]
    solutes, waters = ((x + shifts).reshape(-1, 3) for x in (solute, water))
    edge, solvent = 2 * frame.edge, ("O", 8 * N_WATERS)
    both = energy(build((SOLUTE, 8), solvent, edge=edge), np.vstack([solutes, waters]), edge)
    apart = energy(build(solvent, edge=edge), waters, edge) + 8 * energy(build((SOLUTE, 1)), solute)

    ladder = decoupling(wet)
    ladder.couple(0).place(frame)
    energies = ladder.energies(frame)
    assert ladder.correction(frame) < -4
    # OpenMM's figure also has the dispersion between the copies, which is about -0.2 kJ/mol.
    found = energies[-1] - energies[0] + ladder.correction(frame)
    assert found == pytest.approx((both - apart) / 8, abs=0.5)


def test_the_energies_of_other_states_are_those_that_are_simulated(wet, frame):
    ladder, direct = decoupling(wet), []
    for state in range(ladder.n_states):
        ladder.couple(state).place(frame)
        direct.append(ladder.couple(state).energy())
    assert ladder.energies(frame) == pytest.approx(np.array(direct) - direct[0], abs=0.05)


def test_a_decoupled_solute_can_be_anywhere(wet, frame):
    ladder, energies = decoupling(wet), []
    for _ in range(3):
        simulation, moved = ladder.enter(0, frame)
        simulation.place(moved)
        energies.append(simulation.energy())
        assert not np.allclose(moved.positions[0], frame.positions[0])
    assert np.ptp(energies) < 0.05


def test_a_blow_up_is_retried_and_a_hopeless_one_is_reported(wet, frame):
    simulation = decoupling(wet).couple(99)
    result = simulation.advance(frame._replace(velocities=np.nan * frame.velocities), 10)
    assert simulation.n_retries == 1
    assert np.isfinite(result.positions).all()
    with pytest.raises(SimulationError, match="failed 4 times"):
        simulation.advance(frame._replace(positions=np.nan * frame.positions), 10)


@pytest.mark.parametrize(
    ("solvent", "count", "force_fields"), [("CO", 60, []), ("O", 113, ["tip4p_fb.offxml"])]
)
def test_other_solvents_condense(solvent, count, force_fields, monkeypatch):
    monkeypatch.setattr(stages, "_SOLVENT_STEPS", 1500)
    text = with_charge_method(ForceField("openff-2.3.0.offxml", *force_fields)).to_string()
    xml = build(("CC#N", 1), (solvent, count), edge=1.6, force_field=text)
    start = stages.Solvate((xml,), "CC#N", CONDITIONS, (0,), (solvent, count), 1).run()
    assert start["edges"][0] == pytest.approx(liquid_edge([(solvent, count)]), rel=0.07)


def test_the_ends_of_a_blend_are_the_two_force_fields():
    other = with_charge_method("openff-2.1.0.offxml", "gnn-resp").to_string()
    ends, rng = [build((SOLUTE, 1), force_field=f) for f in (SAGE, other)], np.random.default_rng(0)
    ladder = Blending([*map(load_system, ends)], 3, from_smiles(SOLUTE), CONDITIONS, rng)
    frame = Frame(shape(SOLUTE), 0 * shape(SOLUTE), 1.0)
    for xml, state in zip(ends, (0, -1), strict=True):
        positions = ladder.enter(state, frame)[1].positions
        assert ladder.energies(frame)[state] == pytest.approx(energy(xml, positions), abs=1e-3)


def test_a_blend_may_not_change_the_solvent(wet):
    ends = [load_system(wet), load_system(wet)]
    find_force(ends[1], openmm.NonbondedForce).setParticleParameters(N_ATOMS, -0.834, 0.32, 0.6)
    with pytest.raises(SimulationError, match="solvent differently"):
        Blending(ends, 2, from_smiles(SOLUTE), CONDITIONS, np.random.default_rng(0))


@pytest.mark.parametrize(("shift", "n_states"), [(0, 2), (2, 2), (4, 3), (9, 5), (1e3, 8)])
def test_a_larger_change_gets_more_blends(shift, n_states):
    centres = np.array([0, shift])
    x = centres + np.random.default_rng(0).normal(size=(40, 2))
    energies = 0.5 * (x[:, :, None] - centres) ** 2 + [0, 7]
    assert count_blends(energies - energies.diagonal(0, 1, 2)[:, :, None]) == n_states


def test_stiffening_a_bond_costs_what_theory_says():
    soft = ForceField(SAGE)
    for bond in soft["Bonds"].parameters:
        bond.k = 0.25 * bond.k
    ends = tuple(build(("C=O", 1), force_field=text) for text in (soft.to_string(), SAGE))
    start = stages.Isolate(ends, "C=O", CONDITIONS, (0,)).run()
    conditions = Conditions(298.15, 1.0, 0.002, 0.7)
    result = stages.Exchange(ends, "C=O", conditions, (1,), start, 2000).run()
    found = estimate(Samples(*(result[name] for name in Samples._fields)))
    assert found.error < 0.06
    assert found.value == pytest.approx(np.log(2), abs=3 * found.error)


def test_turns_sample_the_boltzmann_distribution_of_a_rigid_rotor():
    molecule, rng, xml = from_smiles("CCCC"), np.random.default_rng(0), build(("CCCC", 1))
    hot = Conditions(600.0, 1.0, 0.004, 0.7)
    simulation, turner = Simulation(load_system(xml), hot, rng), Turner(molecule, hot.kt, rng)
    frame, path = Frame(shape("CCCC"), shape("CCCC"), 1.0), []
    for _ in range(2500):
        path.append((frame := turner.turn(simulation, frame, 3)).positions)
    found = np.mean(
        np.abs(dihedrals(np.array(path), np.array([[0, 1, 2, 3]]))[0]) > np.radians(120)
    )

    conformer, angles, weights = Chem.Conformer(14), np.arange(-175, 180, 10), []
    conformer.SetPositions(shape("CCCC"))
    molecule.AddConformer(conformer)
    for angle in angles.tolist():
        rdMolTransforms.SetDihedralDeg(molecule.GetConformer(), 0, 1, 2, 3, angle)
        weights.append(np.exp(-energy(xml, molecule.GetConformer().GetPositions()) / hot.kt))
    assert found == pytest.approx(np.average(np.abs(angles) > 120, weights=weights), abs=0.04)


def test_swaps_keep_the_boltzmann_distribution():
    rng = np.random.default_rng(0)
    reduced, orders = rng.normal(size=(3, 3)), list(itertools.permutations(range(3)))
    weights = np.exp([-reduced[order, range(3)].sum() for order in orders])
    held, counts = np.arange(3), dict.fromkeys(orders, 0)
    for _ in range(4000):
        held = held[shuffle(reduced[held], rng)]
        counts[tuple(held)] += 1
    assert np.array([*counts.values()]) / 4000 == pytest.approx(weights / weights.sum(), abs=0.03)


def oscillators(rng, n_rounds, memory):
    """Exchanges five shifted, ever stiffer wells, whose samples remember the round before."""
    centres, stiffness = np.arange(5) * 0.7, 1.5 ** np.arange(5)
    x, reduced, sources = centres + rng.normal(size=5) / np.sqrt(stiffness), [], []
    for _ in range(n_rounds):
        kicks = rng.normal(size=5) * np.sqrt((1 - memory**2) / stiffness)
        x = centres + memory * (x - centres) + kicks
        reduced.append(0.5 * stiffness * (x[:, None] - centres) ** 2)
        sources.append(shuffle(reduced[-1], rng))
        x = x[sources[-1]]
    return Samples(np.array(reduced), np.full(n_rounds, 0.25), np.array(sources))


def test_error_bars_match_the_scatter_of_correlated_repeats():
    rng = np.random.default_rng(0)
    values, errors = np.array([estimate(oscillators(rng, 150, 0.85))[:2] for _ in range(60)]).T
    assert values.mean() == pytest.approx(2 * np.log(1.5) + 0.25, abs=3 * values.std() / 60**0.5)
    assert 0.8 < np.sqrt(np.mean(errors**2)) / values.std(ddof=1) < 1.35


def test_a_large_constant_between_states_only_shifts_the_result():
    samples, offsets = oscillators(np.random.default_rng(0), 40, 0.0), 1e5 * np.arange(5)
    shifted = estimate(samples._replace(reduced=samples.reduced + offsets - offsets[:, None]))
    assert shifted.value == pytest.approx(estimate(samples).value + offsets[-1], abs=1e-4)
    assert shifted.least_overlap > 0.1


def test_states_with_no_overlap_are_noticed():
    samples = oscillators(np.random.default_rng(0), 20, 0.0)
    apart = copy.deepcopy(samples)
    apart.reduced[:, :2, 2:] = apart.reduced[:, 2:, :2] = np.inf
    assert estimate(samples).least_overlap > 0.1
    assert estimate(apart).least_overlap < 1e-6
    assert np.isfinite(estimate(apart)[:2]).all()


def test_the_survey_sees_what_differs_between_conformers_and_not_vibrations():
    def spread(smiles, smirks, periodicity):
        changed = ForceField(SAGE)
        torsion = changed["ProperTorsions"][smirks]
        torsion.k[torsion.periodicity.index(periodicity)] += Quantity(0.4, "kilocalorie / mole")
        ends = tuple(build((smiles, 1), force_field=text) for text in (SAGE, changed.to_string()))
        frames = stages.Isolate(ends, smiles, CONDITIONS, (0,)).run()
        variance = stages.Survey(ends, smiles, CONDITIONS, (1,), frames).run()["variance"]
        return np.sqrt(variance) * CONDITIONS.kt / KJ_PER_KCAL

    carbons, hydrogens = "[#6X4:1]-[#6X4:2]-[#6X4:3]-[#6X4:4]", "[#1:1]-[#6X4:2]-[#6X4:3]-[#1:4]"
    # Gauche and anti then differ by 0.6 more, and a good part of butane is in each.
    assert 0.15 < spread("CCCC", carbons, 1) < 0.35
    assert spread("CC", hydrogens, 3) < 0.15
    assert spread("CC", carbons, 1) == 0


def test_turns_are_counted_by_replica_and_not_by_state():
    molecule = from_smiles("CCCCO")
    molecule.AddConformer(Chem.Conformer(molecule.GetNumAtoms()))
    conformer, positions = molecule.GetConformer(), []
    conformer.SetPositions(10 * shape("CCCCO"))
    for degrees in (180, 60, -60):
        rdMolTransforms.SetDihedralDeg(conformer, 0, 1, 2, 3, degrees)
        positions.append(conformer.GetPositions())
    before = {"positions": np.array(positions)}
    traded = {"positions": before["positions"][[1, 2, 0]], "sources": [[1, 0, 2], [0, 2, 1]]}
    assert count_turns(molecule, before, traded).tolist() == [0, 0, 0]
    turned = traded | {"sources": [[0, 1, 2]]}
    assert sorted(count_turns(molecule, before, turned)) == [0, 0, 3]


def test_conformers_that_a_short_perturbation_cannot_visit_widen_its_error():
    settings = HydrationSettings(max_ns=0.002)
    plan = plan_solute(from_smiles("C"), plan_solvent(settings, 0.9), settings)
    earlier = {"dg": 0, "uncertainty": 0, "doubts": []}
    chain, result = Calculation(plan, SAGE, settings, print).perturb(SAGE, earlier), None
    with pytest.raises(StopIteration) as end:
        while True:
            job = chain.send(result)
            result = {"variance": 2.0} if isinstance(job, stages.Survey) else job.run()
    # The ends are the same, so all of the error is from two replicas with one conformer each.
    expected = CONDITIONS.kt / KJ_PER_KCAL
    assert end.value.value["change_uncertainty"] == pytest.approx(expected, rel=0.02)
