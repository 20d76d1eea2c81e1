import importlib.util
import json

import numpy as np
import pytest
import torch
from helpers import conformers, read_charge_set
from rdkit import Chem

import openff_ani
from openff_ani.aimnet2 import AIMNet2
from openff_ani.training.dataset import Sample
from openff_ani.training.fitting import FitSettings, MemberObjective, warm_start
from openff_gnncharges.graph import to_graph
from openff_gnncharges.model import ChargeModel
from openff_gnncharges.training.am1 import am1_charges, symmetrise
from openff_gnncharges.training.bcc import bond_corrections
from openff_gnncharges.training.curation import protomers
from openff_ml.cli import main
from openff_ml.readers import from_smiles
from openff_ml.training import ani_labels, charge_labels, descent

MOLECULES = ["CCO", "CCCO", "CC(C)O", "COC", "CCOC", "CCCC", "OCCO", "CCCCO", "CC(O)CO", "CCN"]


def am1bcc(molecule):
    return symmetrise(molecule, am1_charges(molecule) + bond_corrections(molecule))


def test_labels_agree_with_openeye(data):
    for row in read_charge_set(data / "charges/solvents.jsonl.gz")[::12]:
        errors = am1bcc(from_smiles(row["mapped_smiles"])) - row["charges"]["elf10"]
        assert np.sqrt(np.mean(errors**2)) < 0.03, row["name"]


@pytest.mark.parametrize(
    ("smiles", "expected"), [("OC", -0.60), ("n1ccccc1", -0.66), ("[O-]C(C)=O", -0.86)]
)
def test_labels_have_am1bccs_well_known_values(smiles, expected):
    assert am1bcc(from_smiles(smiles))[0] == pytest.approx(expected, abs=0.02)


def test_protomers_add_the_form_in_water():
    assert protomers("NCC(=O)O") == ["NCC(=O)O", "[NH3+]CC(=O)[O-]"]
    assert protomers("CC(N)=O") == ["CC(N)=O"]
    assert protomers("CB(O)O") == []


def test_train_charges_learns_and_can_reuse_its_labels(tmp_path, monkeypatch):
    (tmp_path / "in.smi").write_text("\n".join(MOLECULES))
    (tmp_path / "exclude.txt").write_text(Chem.MolToInchiKey(Chem.MolFromSmiles("CCN")))
    command = ["train", "charges", str(tmp_path / "in.smi"), "--steps", "300", "--workers", "1"]
    command += ["--exclude", str(tmp_path / "exclude.txt")]
    assert main([*command, "-o", str(tmp_path / "a")]) == 0
    model, molecule = ChargeModel.read(tmp_path / "a/model"), from_smiles("CCCO")
    (charges,) = model.predict([model.prepare(to_graph(molecule))])
    assert charges == pytest.approx(am1bcc(molecule), abs=0.03)
    labels = tmp_path / "a/am1-labels.npz"
    assert set(charge_labels.read_labels(labels, ["CCO", "CCN"])) == {"CCO"}

    monkeypatch.setattr(charge_labels, "am1_charges", None)
    assert main([*command, "-o", str(tmp_path / "b"), "--known", str(labels)]) == 0
    for name, weight in ChargeModel.read(tmp_path / "b/model").weights.items():
        assert weight == pytest.approx(model.weights[name], abs=1e-5)


def test_train_ani_runs_every_stage(tmp_path, monkeypatch, ani8):
    monkeypatch.setattr(ani_labels, "_teacher", lambda: ani8)
    (tmp_path / "in.smi").write_text("\n".join(MOLECULES))
    sizes = ["--draws", "8", "--relaxed-draws", "4", "--steps", "6", "--workers", "1"]
    command = ["train", "ani", str(tmp_path / "in.smi"), "--start", "ani8", "-o", str(tmp_path)]
    assert main([*command, *sizes]) == 0
    assert json.loads((tmp_path / "model/card.json").read_text())["training"]["conformers"] > 50
    numbers, x = conformers("CCO")
    result = openff_ani.load(tmp_path / "model").evaluate(numbers, x)
    assert result.member_energies.shape == (1, 6)
    assert result.forces == pytest.approx(ani8.evaluate(numbers, x).forces, abs=5)


def test_aimnet2_has_our_units_and_signs(ani8):
    if not importlib.util.find_spec("Auto3D"):
        pytest.skip("AIMNet2 needs the optional Auto3D package")
    numbers, x = conformers("CCO", 3)
    theirs, ours = AIMNet2().evaluate(numbers, x), ani8.evaluate(numbers, x)
    assert theirs.energies == pytest.approx(ours.energies, abs=3)
    assert theirs.forces == pytest.approx(ours.forces, abs=8)


def make_objective(ani8):
    samples = []
    for smiles in ("CCO", "CSC"):
        numbers, x = conformers(smiles, 4)
        energies, forces, _ = ani8.evaluate(numbers, x)
        labels = (1.3 * (energies - energies[0]) + energies[0], np.float32(1.3 * forces))
        samples.append(Sample(smiles, numbers, np.float32(x), *labels))
    settings = FitSettings(60, n_molecules=2, learning_rate=1e-4, input_learning_rate=1e-3)
    return MemberObjective(warm_start(ani8.ensemble, 0, samples), samples, settings, seed=0)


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


def test_rotors_are_the_acyclic_bonds_with_their_smaller_side():
    numbers, x = conformers("OCC1CC1")
    bonds, sides = Sample("", numbers, x, np.zeros(1), np.zeros_like(x)).rotors
    assert bonds.tolist() == [[0, 1], [1, 2]]
    assert sides.sum(1).tolist() == [2, 5]
