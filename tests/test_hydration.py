import csv
import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from openff.toolkit import Quantity

from openff_gnncharges import with_charge_method
from openff_ml import HydrationSettings, InputError, hydrate
from openff_ml.cli import main, make_parser
from openff_ml.cli.hydration import hydration_arguments
from openff_ml.hydration.planning import guessed_isomer

NAME = "=<b>methane"
SHORT = ["--max-ns", "0.01"]


def read_table(folder):
    with (folder / "hydration.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hydration")
    (folder / "in.smi").write_text(f"C {NAME}\nC[NH3+] ion\nCB(O)O boronic\nO.O two\n[H]C again\n")
    command = ["openff-ml", "hydration", "in.smi", "-o", "out", "--uncertainty", "0.5"]
    return folder / "out", subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_methane_dislikes_water(run):
    first, again = read_table(run[0])
    assert list(first)[:4] == ["name", "smiles", "dg_kcal_mol", "uncertainty_kcal_mol"]
    assert (first["name"], first["status"]) == (f"'{NAME}", "converged")
    assert "G(solution) - G(gas)" in first["convention"]
    assert 0.05 < float(first["uncertainty_kcal_mol"]) < 0.5
    # FreeSolv has 2.45 from GAFF, and 2.0 from experiment.
    assert float(first["dg_kcal_mol"]) == pytest.approx(2.4, abs=0.9)
    assert again["dg_kcal_mol"] == first["dg_kcal_mol"]


def test_bad_molecules_are_named_and_the_rest_are_done(run):
    assert run[1].returncode == 1
    for words in (
        "record 2 (ion), line 2: its net charge is +1",
        "record 3 (boronic), line 3: atom 2 is boron",
        "record 4 (two), line 4: it has 2 separate pieces",
    ):
        assert words in run[1].stderr


def test_the_report_has_its_plots_and_keeps_names_as_text(run):
    page = (run[0] / "hydration.html").read_text()
    assert page.count('"Overlap of the states"') == page.count('"Convergence"') == 2
    assert "<b>methane" not in page


def test_a_killed_run_resumes_to_the_same_result(run, tmp_path):
    command = ["openff-ml", "hydration", "C", "-o", tmp_path, "--uncertainty", "0.5", "-q"]
    cache = shutil.copytree(run[0] / "cache", tmp_path / "cache")
    *_, second_last, last = sorted(cache.iterdir(), key=os.path.getmtime)
    for path in (second_last, last):
        path.unlink()
    process = subprocess.Popen(command, start_new_session=True)
    while process.poll() is None and not second_last.exists():
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    kept = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    subprocess.run(command, check=True)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    assert read_table(tmp_path)[0]["dg_kcal_mol"] == read_table(run[0])[0]["dg_kcal_mol"]


def test_a_very_short_run_says_that_it_is_unconverged(run, tmp_path, capsys):
    shutil.copytree(run[0] / "cache", tmp_path / "cache")
    assert main(["hydration", "C", "-o", str(tmp_path), *SHORT]) == 0
    assert "C is unconverged. The run was too short" in capsys.readouterr().err
    assert read_table(tmp_path)[0]["status"] == "unconverged"


def test_a_perturbation_to_other_charges_barely_moves_methane(run, tmp_path, capsys):
    arguments = ["-o", str(tmp_path), "--from", str(run[0]), "--charge-method", "gnn-am1", *SHORT]
    assert main(["hydration", "C", "CC", *arguments]) == 1
    assert "has no result for it to start from" in capsys.readouterr().err
    (old, _), (new,) = (
        json.loads((folder / "hydration.json").read_text())["molecules"]
        for folder in (run[0], tmp_path)
    )
    assert abs(new["charges"][0] - old["charges"][0]) > 0.05
    assert abs(new["change"]) < 0.15
    assert new["dg"] == pytest.approx(old["dg"] + new["change"], abs=0.002)
    assert new["uncertainty"] >= old["uncertainty"]


def test_a_large_change_gets_states_between_its_ends(run, tmp_path):
    polar = with_charge_method("openff-2.3.0.offxml")
    charges = [Quantity(q, "elementary_charge") for q in (-2.4, 0.6, 0.6, 0.6, 0.6)]
    smirks = "[#6:1]([#1:2])([#1:3])([#1:4])[#1:5]"
    polar["LibraryCharges"].add_parameter({"smirks": smirks, "charge": charges})
    polar.to_file(path := f"{tmp_path}/polar.offxml")
    settings = HydrationSettings(force_field=path, max_ns=0.01)
    (result,) = hydrate("C", tmp_path, settings, start_from=run[0]).molecules
    assert len(result["legs"]["solution"]["overlap"]) > 2
    assert result["change"] < -2


def test_a_perturbation_to_a_refitted_force_field_takes_its_charges(run, tmp_path):
    with_charge_method("openff-2.3.0.offxml", "gnn-resp").to_file(path := f"{tmp_path}/a.offxml")
    for name, expected in ((path, None), ("openff-2.2.1.offxml", "gnn-am1bcc-v1")):
        command = ["hydration", "C", "-o", "out", "--from", str(run[0]), "--force-field", name]
        settings = hydration_arguments(make_parser().parse_args(command))["settings"]
        assert settings.charge_method == expected


def test_a_perturbation_keeps_the_conditions(run, tmp_path):
    with pytest.raises(InputError, match=r"run in O at 298\.15 K"):
        hydrate("C", tmp_path, HydrationSettings(solvent="CO"), start_from=run[0])
    with pytest.raises(InputError, match="not a finished hydration run"):
        hydrate("C", run[0], start_from=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["CC(=O)[O-]"], "net charge is -1"),
        (["C", "--box", "1.2"], "too small for the cutoff of 0.7 nm"),
        (["C", "--box", "1.6", "--solvent", "CCO"], "too small for the cutoff of 0.9 nm"),
        (["c1ccc2cc3ccccc3cc2c1", "--box", "1.5"], "its own image"),
        (["C", "--solvent", "octanol"], "must be water or one molecule's SMILES"),
        (["C", "--solvent", "[Cl-]"], "net charge"),
        (["C", "--uncertainty", "nan"], "uncertainty must be from"),
        (["C", "--charge-method", "mulliken"], "mulliken"),
        (["C", "--force-field", "absent.offxml"], "absent.offxml cannot be the force field"),
        (["C" * 60], "over the limit of 150 atoms"),
    ],
)
def test_what_cannot_work_is_refused_before_any_simulation(arguments, words, tmp_path, capsys):
    assert main(["hydration", *arguments, "-o", str(tmp_path / "out")]) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("smiles", "is_open"),
    [("CC=CC", 1), ("CC1CCCCC1C", 1), ("C/C=C/C", 0), ("CCC(C)O", 0), ("C1CC2CCC1C2", 0)],
)
def test_an_isomer_is_named_where_the_choice_matters(smiles, is_open):
    assert bool(isomer := guessed_isomer(smiles)) == is_open
    assert guessed_isomer(isomer or smiles) is None


def test_the_benchmark_simulates_a_subset(run, tmp_path, capsys):
    shutil.copytree(run[0] / "cache", tmp_path / "cache")
    (table := tmp_path / "table.csv").write_text("smiles,expt\nCC,1.8\nC,2.0\n")
    (subset := tmp_path / "subset.smi").write_text("C\n")
    arguments = [str(table), "--subset", str(subset), "--uncertainty", "0.5", "-o", str(tmp_path)]
    assert main(["benchmark", "hydration", *arguments]) == 0
    report = json.loads((tmp_path / "benchmark.json").read_text())
    error = float(read_table(run[0])[0]["dg_kcal_mol"]) - 2.0
    assert report["statistics"]["mean_error"]["value"] == pytest.approx(error, abs=1e-3)
    assert report["statistics"]["tau"]["value"] is None
