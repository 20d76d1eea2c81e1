import itertools
import shutil

import ase
import numpy as np
import pytest
import torch
from helpers import conformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import openff_ani
from openff_ani.calculator import ANICalculator
from openff_ani.catalogue import locate
from openff_ani.neighbours import find_pairs
from openff_ani.units import KCAL_PER_HARTREE

ALL_ELEMENTS = "FC(Cl)SP(=O)(N)OC"
seeds = st.integers(0, 2**31)


def textbook_energies(ensemble, numbers, x):
    """The paper's equations, term by term in double precision. Returns each member's energy."""
    p, n = ensemble.featurisation, len(ensemble.elements)
    species = [ensemble.elements.index(z) for z in numbers]
    blocks = list(itertools.combinations_with_replacement(range(n), 2))
    total = 0

    def cutoff(r, limit):
        return 0.5 * np.cos(np.pi * r / limit) + 0.5 if r < limit else 0.0

    for i, own in enumerate(species):
        radial = np.zeros((n, len(p.radial_shifts)))
        angular = np.zeros((len(blocks), len(p.angular_shifts), len(p.angles)))
        r = np.linalg.norm(x - x[i], axis=1)
        others = [j for j in range(len(x)) if j != i]
        for j in others:
            gaussian = np.exp(-p.radial_eta * (r[j] - np.array(p.radial_shifts)) ** 2)
            radial[species[j]] += 0.25 * gaussian * cutoff(r[j], p.radial_cutoff)
        for j, k in itertools.combinations(others, 2):
            theta = np.arccos(0.95 * (x[j] - x[i]) @ (x[k] - x[i]) / (r[j] * r[k]))
            turn = 2 ** (1 - p.zeta) * (1 + np.cos(theta - np.array(p.angles))) ** p.zeta
            shell = np.exp(-p.angular_eta * ((r[j] + r[k]) / 2 - np.array(p.angular_shifts)) ** 2)
            both = cutoff(r[j], p.angular_cutoff) * cutoff(r[k], p.angular_cutoff)
            block = blocks.index(tuple(sorted((species[j], species[k]))))
            angular[block] += np.outer(shell, turn) * both
        signal = np.concatenate([radial.ravel(), angular.ravel()])[None, None]
        for depth, (weight, bias) in enumerate(zip(*ensemble.networks[own], strict=True)):
            if depth:
                signal = np.where(signal > 0, signal, 0.1 * np.expm1(np.minimum(signal, 0) / 0.1))
            signal = signal @ weight.double().numpy() + bias.numpy()[:, None]
        total += signal.ravel() + ensemble.self_energies[own]
    return total * KCAL_PER_HARTREE


def test_ani8_has_the_papers_shape(ani8):
    ensemble = ani8.ensemble
    assert ensemble.elements == (1, 6, 7, 8, 16, 9, 17, 15)
    widths = [[weight.shape[2] for weight in network.weights] for network in ensemble.networks]
    assert widths == [[160, 128, 96, 1], [144, 112, 96, 1]] + [[128, 112, 96, 1]] * 6
    assert {network.weights[0].shape[:2] for network in ensemble.networks} == {(6, 1280)}
    assert ensemble.featurisation.radial_shifts == pytest.approx(0.9 + 0.26875 * np.arange(16))


@pytest.mark.parametrize("smiles", [ALL_ELEMENTS, "CSC", "Cl"])
def test_energies_follow_the_papers_equations(ani8, smiles):
    numbers, x = conformers(smiles)
    result = ani8.evaluate(numbers.tolist(), x.tolist())
    expected = textbook_energies(ani8.ensemble, numbers, x[0])
    assert result.member_energies[0] == pytest.approx(expected, abs=2e-3)
    assert result.energies[0] == pytest.approx(expected.mean(), abs=2e-3)
    assert result.uncertainty[0] > 0
    assert result.energies.dtype == np.float64


def test_forces_agree_with_finite_differences(ani8):
    numbers, x = conformers(ALL_ELEMENTS)
    steps = 2e-3 * np.eye(x.size).reshape(-1, *x.shape[1:])
    drop = ani8.evaluate(numbers, x - steps).energies - ani8.evaluate(numbers, x + steps).energies
    assert ani8.evaluate(numbers, x).forces.ravel() == pytest.approx(drop / 4e-3, abs=0.1)


@given(seeds)
def test_moving_and_renumbering_atoms_changes_nothing(ani8, seed):
    numbers, x = conformers(ALL_ELEMENTS, 2)
    rng = np.random.default_rng(seed)
    order, turn = rng.permutation(len(numbers)), Rotation.random(None, rng).as_matrix()
    before = ani8.evaluate(numbers, x)
    after = ani8.evaluate(numbers[order], x[:, order] @ turn + rng.normal(0, 500, 3))
    assert after.energies == pytest.approx(before.energies, abs=2e-3)
    assert after.forces == pytest.approx(before.forces[:, order] @ turn, abs=5e-3)


def test_far_apart_copies_add_up(ani8):
    numbers, x = conformers("CCO")
    copies = np.concatenate([x[0] + 20.0 * np.array(cell) for cell in np.ndindex(4, 4, 4)])
    one, many = ani8.evaluate(numbers, x), ani8.evaluate(np.tile(numbers, 64), copies)
    assert many.energies == pytest.approx(64 * one.energies, abs=0.02)
    assert many.forces[0, -9:] == pytest.approx(one.forces[0], abs=5e-3)


@given(seeds)
def test_cell_lists_find_every_periodic_pair(seed):
    rng = np.random.default_rng(seed)
    box = np.diag(rng.uniform(12, 26, 3)) + np.tril(rng.uniform(-3, 3, (3, 3)), -1)
    x = rng.uniform(0, 1, (60, 3)) @ box
    images = np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ box
    lengths = np.linalg.norm(x[:, None, None] - x[:, None] + images, axis=3).min(2)
    shifted = torch.tensor(x + rng.integers(-3, 4, x.shape) @ box)
    first, second, vectors = find_pairs(shifted[None], 5.2, torch.tensor(box))
    found = sorted(map(sorted, zip(first.tolist(), second.tolist(), strict=True)))
    assert found == np.argwhere(np.triu(lengths < 5.2, 1)).tolist()
    assert vectors.norm(dim=0).numpy() == pytest.approx(lengths[first, second])


def test_many_molecules_together_are_as_each_alone(ani8):
    systems = [conformers(smiles, n) for smiles, n in [("CCO", 3), (ALL_ELEMENTS, 1), ("Cl", 2)]]
    numbers, x = systems[0]
    systems.append((np.tile(numbers, 30), np.concatenate([x + 9.0 * k for k in range(30)], 1)))
    for together, system in zip(ani8.evaluate_many(systems), systems, strict=True):
        for found, expected in zip(together, ani8.evaluate(*system), strict=True):
            assert found == pytest.approx(expected, abs=5e-3)
    with pytest.raises(ValueError, match="molecule 2: atom 2 is bromine"):
        ani8.evaluate_many([systems[0], conformers("CBr")])


@given(seeds)
def test_a_small_triclinic_cell_is_an_eighth_of_its_supercell(ani8, seed):
    rng = np.random.default_rng(seed)
    numbers, x = conformers("CCO")
    box = np.diag(rng.uniform(5.5, 7, 3)) + np.tril(rng.uniform(-1, 1, (3, 3)), -1)
    copies = np.concatenate([x[0] + cell @ box for cell in np.ndindex(2, 2, 2)])
    one = ani8.evaluate(numbers, x[0] + rng.integers(-2, 3, (9, 3)) @ box, box)
    many = ani8.evaluate(np.tile(numbers, 8), copies, 2 * box)
    assert many.energies == pytest.approx(8 * one.energies, abs=0.02)
    assert many.forces[0, :9] == pytest.approx(one.forces[0], abs=5e-3)
    assert abs(one.energies - ani8.evaluate(numbers, x).energies) > 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu():
    system, box = conformers(ALL_ELEMENTS, 3), np.diag([9.0, 12, 14])
    gpu, cpu = (openff_ani.load("ani8", device) for device in ("cuda", "cpu"))
    assert gpu.evaluate(*system, box).forces == pytest.approx(
        cpu.evaluate(*system, box).forces, abs=5e-3
    )
    assert gpu.evaluate_many([system])[0].energies == pytest.approx(
        cpu.evaluate(*system).energies, abs=5e-3
    )


def test_the_ase_calculator_works_in_electronvolts(ani8):
    numbers, x = conformers("CCO")
    atoms = ase.Atoms(numbers, x[0], calculator=ANICalculator(ani8))
    expected, per_ev = ani8.evaluate(numbers, x), ase.units.mol / ase.units.kcal
    assert atoms.get_potential_energy() * per_ev == pytest.approx(expected.energies[0], rel=1e-6)
    assert atoms.get_forces() * per_ev == pytest.approx(expected.forces[0], abs=1e-3)
    atoms.set_cell([5.5, 0, 0])
    atoms.set_pbc([True, False, False])
    chain = ani8.evaluate(numbers, x, np.diag([5.5, 50, 50]))
    assert atoms.get_forces() * per_ev == pytest.approx(chain.forces[0], abs=5e-3)
    atoms.set_initial_charges([2] + [0] * 8)
    with pytest.raises(openff_ani.UnsupportedSystemError, match="net charge"):
        atoms.get_potential_energy()


def test_a_lone_atom_feels_no_force(ani8):
    assert not ani8.evaluate([8], [[[0, 0, 0]]]).forces.any()


@pytest.mark.parametrize(
    ("numbers", "coordinates", "message"),
    [
        ([1, 35], [[[0, 0, 0], [1.4, 0, 0]]], "atom 2 is bromine"),
        ([1, 1], [[[0, 0, 0]]], "shape"),
        ([1, 1], [[[0, 0, 0], [np.nan, 0, 0]]], "Atom 2 of conformer 1"),
        ([1, 1], [[[0, 0, 0], [0, 0, 0]]], "coincide"),
    ],
)
def test_bad_input_is_refused(ani8, numbers, coordinates, message):
    with pytest.raises(ValueError, match=message):
        ani8.evaluate(numbers, coordinates)


def test_missing_and_cut_off_models_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="ani8"):
        openff_ani.load("ani9")
    shutil.copy(locate("ani8") / "card.json", tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"\x10" + bytes(12))
    with pytest.raises(ValueError, match="not a readable ANI model"):
        openff_ani.load(tmp_path)


def test_ani2x_gives_torchanis_energy(data):
    """The value is from TorchANI 2.2.4, in double precision."""
    x = [[0, 0, 0], [0.63, 0.63, 0.63], [-0.63, -0.63, 0.63], [-0.63, 0.63, -0.63]]
    x.append([0.7, -0.6, -0.6])
    result = openff_ani.load(data / "ani2x").evaluate([6, 16, 9, 8, 1], 1.3 * np.array([x]))
    assert result.energies[0] / KCAL_PER_HARTREE == pytest.approx(-611.6911432950826, abs=2e-6)
