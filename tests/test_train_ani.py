import importlib.util
import json
import shutil

import ase.io
import numpy as np
import pytest
import torch
from ase.calculators.singlepoint import SinglePointCalculator
from helpers import conformers
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import openff_ani
from openff_ani.geometry import dihedrals, distances
from openff_ani.molecules import bond_indices
from openff_ani.training.calibration import calibrate, validate
from openff_ani.training.clusters import sample_clusters
from openff_ani.training.dataset import Sample
from openff_ani.training.fitting import EnsembleObjective, FitSettings, fuzz
from openff_ani.training.guidance import explore, turn_rotors
from openff_ani.training.perturbation import perturb_locally
from openff_ani.training.starts import level, warm_start, xavier_start
from openff_ani.training.table import Table
from openff_ani.units import KCAL_PER_EV
from openff_ml.cli import main
from openff_ml.readers import from_smiles
from openff_ml.references import Reference
from openff_ml.training import descent
from openff_ml.training.ani_filters import remove_duplicates
from openff_ml.training.ani_fits import fit_members, split
from openff_ml.training.ani_labels import read_labelled

MOLECULES = ["CCO", "CCCO", "CC(C)O", "COC", "CCOC", "CCCC", "OCCO", "CCCCO", "CC(O)CO", "CCN"]
CPU = torch.device("cpu")


def labelled(potential, smiles, n=4, stiffer=1.0):
    numbers, x = conformers(smiles, n)
    energies, forces, *_ = potential.evaluate(numbers, x)
    energies = energies[0] + stiffer * (energies - energies[0])
    return Sample(
        smiles, numbers.astype(np.int8), np.float32(x), energies, np.float32(stiffer * forces)
    )


def test_train_ani_runs_every_stage_of_the_paper(tmp_path, ani8):
    (tmp_path / "in.smi").write_text("\n".join(MOLECULES))
    command = ["train", "ani", str(tmp_path / "in.smi"), "--reference", "ani8", "-o", str(tmp_path)]
    for assignment in [
        *("n_draws=8", "n_guided_draws=4", "n_conformers=4", "n_steps=6", "batch_molecules=4"),
        *("pm7=true", "information_filter=true", "fuzz=0.003", "weighting=boltzmann"),
    ]:
        command += ["--set", assignment]
    assert main([*command, "--workers", "1"]) == 0
    assert json.loads((tmp_path / "model/card.json").read_text())["training"]["conformers"] > 15
    numbers, x = conformers("CCO")
    result = openff_ani.load(tmp_path / "model").evaluate(numbers, x)
    assert result.member_energies.shape == (1, 6)
    assert result.forces == pytest.approx(ani8.evaluate(numbers, x).forces, abs=5)


def write_frames(path, sample):
    frames = [ase.Atoms(sample.numbers, x) for x in sample.coordinates]
    for atoms, energy, forces in zip(frames, sample.energies, sample.forces, strict=True):
        atoms.calc = SinglePointCalculator(
            atoms, energy=energy / KCAL_PER_EV, forces=forces / KCAL_PER_EV
        )
    ase.io.write(path, frames)


def test_fine_tuning_moves_to_the_users_labels(tmp_path, ani8):
    sample = labelled(ani8, "CCO", 6, stiffer=1.3)
    sample = sample._replace(energies=sample.energies + 500)
    write_frames(tmp_path / "labels.xyz", sample)
    command = ["train", "ani", "--labels", str(tmp_path / "labels.xyz"), "-o", str(tmp_path)]
    assert main([*command, "--set", "n_steps=80", "--set", "batch_molecules=2"]) == 0
    before, after = (m.evaluate(*sample[1:3]) for m in (ani8, openff_ani.load(tmp_path / "model")))
    assert after.energies == pytest.approx(sample.energies, abs=2)
    assert np.std(after.forces - sample.forces) < 0.6 * np.std(before.forces - sample.forces)


def test_other_forces_are_not_served_from_an_earlier_checkpoint(tmp_path, ani8):
    sample, start = labelled(ani8, "CO"), warm_start(ani8.ensemble, [0])
    settings = FitSettings(n_steps=3, batch_molecules=1)
    for factor in (1, 2, 1):
        samples = [sample._replace(forces=factor * sample.forces)]
        fit_members(start, samples, [], settings, 0, tmp_path, "")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_bad_frame_is_named_and_the_rest_are_read(tmp_path, ani8, capsys):
    path, sample = tmp_path / "labels.xyz", labelled(ani8, "CO", 2)
    write_frames(path, sample)
    path.write_text("2\nno labels\nH 0 0 0\nH 0 0 0.7\n\n" + path.read_text())
    (found,) = read_labelled(path)
    assert found.forces == pytest.approx(sample.forces, abs=1e-4)
    assert "frame 1, line 1: it needs energy=" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("potential", "is_present", "energy"),
    [
        ("pm7", True, -48),  # methanol's heat of formation
        ("xtb", True, -5_160),
        ("aimnet2", importlib.util.find_spec("Auto3D"), -72_650),
        ("wb97x-d", shutil.which("psi4"), -72_600),
    ],
)
def test_references_have_our_units_and_signs(potential, is_present, energy):
    if not is_present:
        pytest.skip(f"{potential} is optional, and is not installed")
    numbers, x = conformers("CO")
    step = 0.01 * np.eye(x.size)[3].reshape(x.shape)
    result = (
        Reference.find(potential).load().evaluate(numbers, np.concatenate([x - step, x, x + step]))
    )
    behind, here, ahead = result.energies
    assert result.forces[1, 1, 0] == pytest.approx((behind - ahead) / 0.02, abs=0.3)
    assert abs(result.forces[1, 1, 0]) > 1
    assert here == pytest.approx(energy, abs=6, rel=1e-3)


def test_a_method_that_a_program_lacks_is_named_in_one_line():
    with pytest.raises(ValueError, match=r"^xtb/gfn9 failed\. Check that xtb has that method.*$"):
        Reference.find("xtb/gfn9").load().evaluate(*conformers("CO"))


def test_duplicates_are_found_whatever_their_orientation(ani8):
    sample = labelled(ani8, "CCO", 2).take(np.array([0, 1, 0]))
    sample.coordinates[2] = Rotation.random(None, 0).apply(sample.coordinates[2])
    sample.energies[2] -= 0.01
    assert remove_duplicates(sample).energies.tolist() == sample.energies[1:].tolist()


def test_the_split_holds_out_the_largest_and_shares_no_skeleton():
    rng = np.random.default_rng(0)
    samples = [
        Sample(f"K{rng.integers(900)}", np.ones(rng.integers(3, 60)), None) for _ in range(999)
    ]
    groups = split(samples)
    keys = [{sample.inchikey for sample in group} for group in groups]
    assert sum(map(len, keys)) == len(set.union(*keys)) and all(keys)
    assert max(len(s.numbers) for s in groups[0]) < max(len(s.numbers) for s in groups[1])


def test_local_perturbations_change_bonds_by_hundredths_of_an_angstrom():
    molecule, x = from_smiles("CC=CC#N"), conformers("CC=CC#N")[1].repeat(200, 0)
    moved, bonds = perturb_locally(molecule, x, np.random.default_rng(0)), bond_indices(molecule)
    assert 0.02 < np.std(distances(moved, bonds)[0] - distances(x, bonds)[0]) < 0.05


def test_clusters_touch_without_overlapping():
    _, clusters = sample_clusters([from_smiles("O")] * 8, 5, np.random.default_rng(0))
    for oxygens in clusters[:, ::3]:
        nearest = np.sort(cdist(oxygens, oxygens), axis=1)[:, 1]
        assert 2.1 < nearest.min() <= nearest.max() < 4


def test_the_guide_relaxes_most_conformers(ani8):
    samples = [labelled(ani8, smiles, 10) for smiles in ("CCO", "CC#N")]
    for before, after in zip(samples, explore(ani8, samples, 1.0, 0), strict=True):
        forces = ani8.evaluate(after.numbers, after.coordinates).forces
        assert np.median(np.abs(forces)) < 0.4 * np.median(np.abs(before.forces))
    assert len(explore(ani8, samples, 0.5, 0)) == 1


def test_turning_a_rotor_keeps_bonds_and_spares_rigid_molecules():
    generator = torch.Generator().manual_seed(0)
    for smiles, quartet, can_turn in (
        ("OCCF", [0, 1, 2, 3], True),
        ("C1CCO1", [0, 1, 2, 3], False),
    ):
        numbers, x = conformers(smiles)
        x, bonds = x.repeat(20, 0), bond_indices(from_smiles(smiles))
        turned = turn_rotors(
            torch.tensor(numbers).expand(20, -1), torch.tensor(x), generator
        ).numpy()
        assert distances(turned, bonds)[0] == pytest.approx(distances(x, bonds)[0], abs=1e-6)
        assert (np.ptp(dihedrals(turned, np.array([quartet]))[0]) > 1) == can_turn


def test_torques_and_fuzzed_energies_follow_the_true_surface(ani8):
    samples = [labelled(ani8, "OCC1CC1", 1), labelled(ani8, "CO", 1)]
    batch = Table(samples, CPU).draw(8, 1, np.random.default_rng(0))
    k = int(batch.numbers.count_nonzero(1).argmax())
    assert batch.axes[k, :2].tolist() == [[0, 1], [1, 2]]
    assert batch.sides[k].sum(1)[:3].tolist() == [2, 5, 0]

    _, numbers, (x,), (energy,), _ = samples[0]
    side, axis = batch.sides[k, 1].numpy() > 0, (x[1] - x[2]) / np.linalg.norm(x[1] - x[2])
    turned = np.array([x, x], dtype=float)
    for conformer, angle in zip(turned, (-0.02, 0.02), strict=True):
        conformer[side] = x[2] + Rotation.from_rotvec(angle * axis).apply(x[side] - x[2])
    slope = np.diff(ani8.evaluate(numbers, turned).energies)[0] / 0.04
    assert batch.torques(batch.forces)[k, 0, 1].item() == pytest.approx(-slope, abs=0.03)

    fuzzed = fuzz(batch, 0.001, np.random.default_rng(0))
    (true,) = ani8.evaluate(numbers, fuzzed.coordinates[k].numpy()).energies
    assert abs(fuzzed.energies[k, 0] - true) < 0.03 < abs(energy - true)


def test_calibration_covers_two_errors_in_three(ani8):
    rng = np.random.default_rng(0)
    samples = [labelled(ani8, smiles, 30) for smiles in MOLECULES]
    samples = [s._replace(energies=s.energies + rng.normal(0, 5, 30)) for s in samples]
    model = openff_ani.Model(ani8.ensemble, {"calibration": calibrate(ani8, samples[::2])})
    assert validate(model, samples[1::2])["share_within_uncertainty"] == pytest.approx(
        0.68, abs=0.12
    )


def make_objective(ani8, start=None, **changes):
    samples = [labelled(ani8, smiles, stiffer=1.3) for smiles in ("CCO", "CSC")]
    settings = FitSettings(60, 2, learning_rate=1e-4, input_learning_rate=1e-3, **changes)
    start = level(start or warm_start(ani8.ensemble, [0]), samples)
    return EnsembleObjective(start, Table(samples, CPU), settings, seed=0)


def test_a_random_start_has_the_papers_shape_and_max_norm_holds(ani8, tmp_path):
    start = xavier_start(1, seed=0)
    for ours, shipped in zip(start.featurisation, ani8.ensemble.featurisation, strict=True):
        assert ours == pytest.approx(shipped, abs=1e-6)
    objective = make_objective(ani8, start, max_norm=0.5)
    first = objective.loss(0).item()
    descent.descend(objective, tmp_path / "run.npz", "")
    assert objective.loss(0).item() < first
    for weight in objective.result().networks[0].weights[1:]:
        assert weight.norm(dim=1).max() == pytest.approx(0.5, abs=1e-3)


def test_early_stopping_returns_to_the_best_parameters(ani8, tmp_path):
    objective, errors, seen = make_objective(ani8), iter([3.0, 1.0, 2.0, 2.0]), []

    def error():
        seen.append(objective.parameters[0].detach().clone())
        return next(errors)

    history = descent.descend(objective, tmp_path / "run.npz", "", descent.EarlyStopping(error, 2))
    assert history == [3, 1, 2, 2]
    assert torch.equal(objective.parameters[0], seen[1]) and not torch.equal(seen[1], seen[3])


def test_an_interrupted_fit_ends_where_an_unbroken_one_does(ani8, tmp_path, monkeypatch):
    whole, broken, resumed = (make_objective(ani8) for _ in range(3))
    start = whole.loss(0).item()
    descent.descend(whole, tmp_path / "whole.npz", "whole")
    assert whole.loss(0).item() < 0.8 * start

    loss = broken.loss

    def interrupt(step):
        if step == 30:
            raise KeyboardInterrupt
        monkeypatch.setattr(descent, "_CHECKPOINT_INTERVAL_S", 0 if step == 25 else 1e9)
        return loss(step)

    broken.loss = interrupt
    with pytest.raises(KeyboardInterrupt):
        descent.descend(broken, tmp_path / "broken.npz", "broken")
    assert (tmp_path / "broken.npz").exists()
    descent.descend(resumed, tmp_path / "broken.npz", "resumed")
    assert all(map(torch.equal, whole.parameters, resumed.parameters))
