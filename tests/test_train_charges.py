import json

import numpy as np
import pytest
from helpers import ROOT, am1bcc, conformers, read_charge_set
from rdkit import Chem

from openff_gnncharges import UnsupportedMoleculeError, predict_charges
from openff_gnncharges.graph import to_graph
from openff_gnncharges.methods import ALIASES
from openff_gnncharges.model import ChargeModel
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.bcc_fitting import Target, fit_corrections, restate, with_values
from openff_gnncharges.training.conformers import elf_conformers, has_hydrogen_bond, keeps_bonds
from openff_gnncharges.training.curation import protomers
from openff_gnncharges.training.esp import Esp, design_matrix, fit_esp, make_grid
from openff_gnncharges.training.hartree_fock import compute_esp
from openff_gnncharges.training.resp import resp_charges
from openff_ml.cli import main
from openff_ml.readers import from_smiles
from openff_ml.training import charge_labels, esp_labels
from openff_ml.training.esp_records import read_esp_records

MOLECULES = ["CO", "CCO", "CCCO", "CC(C)O", "COC", "CCOC", "CCCC", "OCCO", "CCCCO", "CC(O)CO"]
QUICK = ["n_steps=300", "batch_size=16", "width=32", "readout_width=32", "n_convolutions=2"]


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def test_labels_agree_with_openeye(data):
    for row in read_charge_set(data / "charges/solvents.jsonl.gz")[::12]:
        errors = am1bcc(from_smiles(row["mapped_smiles"])) - row["charges"]["elf10"]
        assert np.sqrt(np.mean(errors**2)) < 0.03, row["name"]


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [("OC", -0.60), ("n1ccccc1", -0.66), ("[O-]C(C)=O", -0.86), ("[P+](C)(C)(C)C", 1.62)],
)
def test_labels_have_am1bccs_well_known_values(smiles, expected):
    assert am1bcc(from_smiles(smiles))[0] == pytest.approx(expected, abs=0.02)


def test_stored_labels_keep_large_charges(tmp_path):
    labels = {"[PH4+]": np.array([3.4, -0.6, -0.6, -0.6, -0.6]), "F": np.array([-0.3, 0.3])}
    charge_labels.write_labels(tmp_path / "labels.npz", labels)
    restored = charge_labels.read_labels(tmp_path / "labels.npz", [*labels, "CO"])
    assert restored == {smiles: pytest.approx(charges) for smiles, charges in labels.items()}


def test_protomers_add_the_form_in_water():
    assert protomers("NCC(=O)O") == ["NCC(=O)O", "[NH3+]CC(=O)[O-]"]
    assert protomers("CC(N)=O") == ["CC(N)=O"]
    assert protomers("CB(O)O") == []


def test_elf_conformers_differ_and_avoid_hydrogen_bonds():
    molecule = from_smiles("OCCCC(=O)[O-]")
    found = elf_conformers(molecule, 3)
    assert len(found) > 1
    assert all(keeps_bonds(molecule, x) and not has_hydrogen_bond(molecule, x) for x in found)
    bent, hydrogen = found[0].copy(), 7
    direction = bent[hydrogen] - bent[0]
    bent[5] = bent[hydrogen] + 1.9 * direction / np.linalg.norm(direction)
    assert has_hydrogen_bond(molecule, bent) and not keeps_bonds(molecule, bent)


def test_water_has_its_textbook_geometry_dipole_and_resp_charges():
    """HF/6-31G* gives 0.947 Å and 2.20 D."""
    water = from_smiles("O")
    (x,) = esp_labels.relax(water, elf_conformers(water, 1), "hf")
    assert np.linalg.norm(x[1:] - x[0], axis=1) == pytest.approx(0.947, abs=0.004)
    fit = fit_esp([compute_esp(water, x)])
    assert np.linalg.norm(fit.constrained(0) @ x) * 4.803 == pytest.approx(2.2, abs=0.07)
    assert resp_charges(water, fit) == pytest.approx([-0.81, 0.405, 0.405], abs=0.02)


def test_a_condensed_potential_gives_the_error_of_any_charges():
    numbers, x = conformers("CCO", 2)
    rng = np.random.default_rng(0)
    grids = [make_grid(numbers, conformer) for conformer in x]
    esps = [Esp(c, grid, rng.normal(0, 5, len(grid))) for c, grid in zip(x, grids, strict=True)]
    charges = rng.normal(0, 0.3, len(numbers))
    errors = np.concatenate([design_matrix(*esp[:2]) @ charges - esp.values for esp in esps])
    restored = esp_labels.condense(esps).fit(numbers)
    assert restored.rmse(charges) == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_stored_potentials_are_those_of_pyscf():
    stored = esp_labels.read_esps(
        ROOT / "devtools/labels/esp-labels.npz", ["O=S=O", "[N-]=C=O", "O=C=S"]
    )
    assert len(stored) == 3
    for smiles, label in stored.items():
        fit = fit_esp([compute_esp(charge_labels.with_hydrogens(smiles), label.conformers[0])])
        assert fit.rmse(label.best) == pytest.approx(fit.floor, abs=0.01)
        assert label.floor == pytest.approx(fit.floor, abs=0.01)


def test_restated_bccs_start_as_the_originals_and_a_fit_recovers_them():
    smiles = ["CC(=O)OC", "CCO", "CC(=O)NC", "c1ccccc1Cl"]
    graphs = [to_graph(from_smiles(text)) for text in smiles]
    restated, targets = restate(original_corrections(), graphs * 10), []
    for text, graph in zip(smiles, graphs, strict=True):
        exact, (x,) = original_corrections().charges(graph), conformers(text)[1]
        assert restated.charges(graph) == pytest.approx(exact, abs=1e-4)
        grid = make_grid(graph.numbers, x)
        noise = np.random.default_rng(0).normal(0, 0.3, len(grid))
        esp = fit_esp([Esp(x, grid, design_matrix(x, grid) @ exact + noise)])
        targets.append(Target(graph, 0 * exact, esp))
    fitted = fit_corrections(with_values(restated, 0 * restated.values), targets * 50)
    for graph, charges, esp in targets:
        assert esp.rmse(fitted.charges(graph)) < 0.32 < esp.rmse(charges)


def test_train_charges_makes_five_methods_and_can_reuse_its_labels(tmp_path, monkeypatch):
    (tmp_path / "in.smi").write_text("\n".join([*MOLECULES, "CCN"]))
    (tmp_path / "exclude.txt").write_text(Chem.MolToInchiKey(Chem.MolFromSmiles("CCN")))
    command = ["train", "charges", str(tmp_path / "in.smi"), "--workers", "1"]
    command += ["--exclude", str(tmp_path / "exclude.txt")]
    command += settings(*QUICK, "learning_rate=0.01", "n_esps=3", "geometry=mmff")
    assert main([*command, "-o", str(tmp_path / "a")]) == 0

    molecule = from_smiles("CCCO")
    (charges,) = predict_charges([molecule], tmp_path / "a/gnn-am1bcc")
    assert charges == pytest.approx(am1bcc(molecule), abs=0.03)
    with pytest.raises(UnsupportedMoleculeError, match="has not learned"):
        predict_charges([from_smiles("CCN")], tmp_path / "a/gnn-resp")
    records = read_esp_records(tmp_path / "a/esp-records.jsonl")
    errors = {
        name: sum(
            fit_esp(esps).rmse(predict_charges([m], tmp_path / "a" / name)[0])
            for m, esps in records
        )
        for name in ALIASES
    }
    assert errors["gnn-am1+bcc"] < errors["gnn-am1"]
    assert max(errors["gnn-resp"], errors["gnn-am1bcc+bcc"]) < errors["gnn-am1bcc"]

    monkeypatch.setattr(charge_labels, "am1_charges", None)
    monkeypatch.setattr(esp_labels, "compute_esp", None)
    assert main([*command, "-o", str(tmp_path / "b"), "--known", str(tmp_path / "a")]) == 0
    first, second = (ChargeModel.read(tmp_path / run / "gnn-resp").weights for run in "ab")
    for name, weight in first.items():
        assert second[name] == pytest.approx(weight, abs=1e-5)


def test_a_sweep_reports_every_trial_and_chooses_the_best(tmp_path):
    (tmp_path / "in.smi").write_text(
        "\n".join(f"{'C' * n}{end}" for n in range(7, 15) for end in "ONFSP")
    )
    command = ["train", "charges", str(tmp_path / "in.smi"), "-o", str(tmp_path), "--sweep"]
    assert (
        main([*command, "--workers", "1", *settings("n_steps=2", "batch_size=96", "n_esps=0")]) == 0
    )
    trials = json.loads((tmp_path / "sweep.json").read_text())["trials"]
    assert trials[-1]["change"] == {"resonance": False}
    widths = {
        t["rmse_e"]: t["change"].get("width", 128) for t in trials if set(t["change"]) <= {"width"}
    }
    assert ChargeModel.read(tmp_path / "gnn-am1").card["training"]["width"] == widths[min(widths)]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("widht=3", "not a setting"), ("n_steps=-1", "whole number"), ("geometry=dft", "one of hf")],
)
def test_bad_settings_are_refused(tmp_path, capsys, assignment, message):
    assert main(["train", "charges", "none.smi", "-o", str(tmp_path), "--set", assignment]) == 1
    assert message in capsys.readouterr().err
