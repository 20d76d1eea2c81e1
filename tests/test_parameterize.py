import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import openmm
import pytest
from helpers import (
    assert_runs,
    conformers,
    energy_and_forces,
    make_context,
    molblock,
    read_charge_set,
    system_charges,
    to_openff,
)
from openff.toolkit import ForceField, Molecule
from rdkit import Chem

import openff_ml
from openff_ani import scan_torsion
from openff_ani.geometry import dihedrals
from openff_gnncharges import predict_charges, with_charge_method
from openff_ml.bespoke import scanning
from openff_ml.bespoke.regression import Block, regress
from openff_ml.bespoke.rotors import NotScannedError, make_rotor
from openff_ml.cli import main
from openff_ml.geometries import read_entries
from openff_ml.readers import from_smiles

# Sage is over 1 kcal/mol wrong for the first, which is also the core of the next two.
SERIES = {
    "biaryl": "c1ccsc1-c1nccs1",
    "amine": "[NH3+]CCc1ccsc1-c1nccs1",
    "<b>&'odd'": "CC(C)(C)c1csc(c1)-c1nccs1",
    "R": "C[C@@H](F)C(=O)OC",
    "S": "C[C@H](F)C(=O)OC",
    "symmetric": "CC(C)(C)C(O)C(C)(C)C",
    "ethanol": "CCO",
    "water": "O",
}
COMMON = "[#16:1]~[#6:2]-!@[#6:3]~[#16:4]"
OUTPUTS = ("force-field.offxml", "report.html", "report.json")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    (folder / "series.sdf").write_text(
        "".join(f"{molblock(s, n)}$$$$\n" for n, s in SERIES.items())
    )
    command = ["openff-ml", "parameterize", "series.sdf", "-o", "out"]
    finished = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    assert "Scanning" in finished.stderr
    return folder / "out"


@pytest.fixture(scope="module")
def force_field(folder):
    return ForceField(str(folder / "force-field.offxml"))


@pytest.fixture(scope="module")
def report(folder):
    return json.loads((folder / "report.json").read_text())


def bespoke_torsions(force_field, molecule):
    labels = force_field.label_molecules(molecule.to_topology())[0]["ProperTorsions"]
    return {atoms: p.id for atoms, p in labels.items() if "bespoke" in p.id}


def test_each_ligand_runs_with_our_charges(force_field):
    for smiles in list(SERIES.values())[:-1]:
        system = force_field.create_openmm_system(to_openff(smiles).to_topology())
        expected = predict_charges([from_smiles(smiles)])[0]
        assert system_charges(system) == pytest.approx(expected, abs=1e-5)
        assert_runs(system, conformers(smiles)[1][0], picoseconds=2)
    water = force_field.create_openmm_system(to_openff("O").to_topology())
    assert system_charges(water) == pytest.approx([-0.834, 0.417, 0.417])


def test_a_stock_toolkit_needs_nothing_of_ours(folder):
    script = f"""
import sys
from openff.toolkit import ForceField, Molecule
from openff.toolkit.utils import GLOBAL_TOOLKIT_REGISTRY as registry
force_field = ForceField({str(folder / "force-field.offxml")!r})
for toolkit in registry.registered_toolkits:
    if "GNN" in toolkit.toolkit_name:
        registry.deregister_toolkit(toolkit)
force_field.create_openmm_system(Molecule.from_smiles({SERIES["amine"]!r}).to_topology())
assert "openff_gnncharges.model" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_new_terms_reach_the_fitted_bonds_and_nothing_else(force_field, report):
    used = set()
    for ligand in report["ligands"]:
        molecule = Molecule.from_mapped_smiles(ligand["mapped_smiles"])
        fitted = {frozenset(b["atoms"]) for b in ligand["bonds"] if b["status"] == "fitted"}
        paths = [tuple(atom.molecule_atom_index for atom in path) for path in molecule.propers]
        found = bespoke_torsions(force_field, molecule)
        assert {min(p, p[::-1]) for p in paths if frozenset(p[1:3]) in fitted} == {
            min(p, p[::-1]) for p in found
        }
        used.update(found.values())
    assert used == {p.id for p in force_field["ProperTorsions"].parameters if "bespoke" in p.id}
    for stranger in ("Cc1ccsc1-c1nccs1", "CC(=O)NC(Cc1ccccc1)C(=O)NC", "CCC(F)C(=O)OC"):
        assert not bespoke_torsions(force_field, to_openff(stranger))


def test_openmm_confirms_the_reported_profiles(force_field, report, ani8):
    """Relaxes the scan in OpenMM, with the written file, under the documented restraints."""
    (bond,) = (b for b in report["ligands"][0]["bonds"] if b["status"] == "fitted")
    molecule = Molecule.from_mapped_smiles(report["ligands"][0]["mapped_smiles"])
    scan = scan_torsion(molecule, bond["dihedral"], ani8)
    assert scan.energies == pytest.approx(bond["profiles"]["reference"], abs=0.1)
    for key, field in (
        ("before", with_charge_method("openff-2.3.0.offxml")),
        ("after", force_field),
    ):
        energies = []
        physical = field.create_openmm_system(molecule.to_topology())
        for x in scan.coordinates:
            system = openmm.XmlSerializer.clone(physical)
            hold = openmm.PeriodicTorsionForce()
            target = dihedrals(x[None], np.array([bond["dihedral"]]))[0].item()
            hold.addTorsion(*bond["dihedral"], 1, target + np.pi, 5e4)
            tether = openmm.CustomExternalForce("209.2 * ((x-a)^2 + (y-b)^2 + (z-c)^2)")
            for name in "abc":
                tether.addPerParticleParameter(name)
            for i, atom in enumerate(molecule.atoms):
                if atom.atomic_number > 1:
                    tether.addParticle(i, x[i] / 10)
            system.addForce(hold)
            system.addForce(tether)
            context = make_context(system, x)
            openmm.LocalEnergyMinimizer.minimize(context, 0.5)
            relaxed = context.getState(getPositions=True).getPositions(asNumpy=True)._value
            energies.append(energy_and_forces(make_context(physical, 10 * relaxed))[0])
        assert np.std(energies - scan.energies) == pytest.approx(bond[f"rmse_{key}"], abs=0.06)
    assert bond["rmse_after"] < 0.5 * bond["rmse_before"]


def test_the_report_accounts_for_every_bond(folder, report):
    assert [ligand["name"] for ligand in report["ligands"]] == list(SERIES)
    assert report["settings"]["charge_method"] == "gnn-am1bcc-v1"
    assert report["versions"]["openff-ml"] == openff_ml.__version__
    page = (folder / "report.html").read_text()
    bonds = [bond for ligand in report["ligands"] for bond in ligand["bonds"]]
    assert {bond["status"] for bond in bonds} >= {"fitted", "skipped", "uncovered"}
    for bond in bonds:
        assert bond["label"] in page
        assert bool(bond["reason"]) != (bond["status"] == "fitted")
        assert bond.get("rmse_after", 0) <= bond.get("rmse_before", 0)
    assert page.count('aria-label="Torsion profiles"') == sum("profiles" in bond for bond in bonds)
    assert "<b>&'odd'" not in page
    assert not re.search(r"""<script|(src|href)=["'](?!#|data:)""", page)


def test_a_second_run_reuses_the_scans(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "scan_torsion", None)
    copy = shutil.copytree(folder, tmp_path / "out")
    outcome = openff_ml.parameterize(folder.parent / "series.sdf", copy, workers=1)
    assert outcome.earlier is None
    assert (copy / OUTPUTS[0]).read_bytes() == (folder / OUTPUTS[0]).read_bytes()


def test_the_number_of_threads_does_not_show_in_the_force_field(tmp_path):
    for threads in "12":
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
        command = ["openff-ml", "parameterize", "c1ccccc1C(=O)NC1CC1", "-o", tmp_path / threads]
        subprocess.run(command, env=os.environ | limits, check=True)
    assert len({(tmp_path / threads / OUTPUTS[0]).read_bytes() for threads in "12"}) == 1


def test_an_output_can_be_the_next_base(folder, force_field, tmp_path):
    settings = openff_ml.Settings(force_field=str(folder / OUTPUTS[0]))
    openff_ml.parameterize([SERIES["biaryl"], "CCN"], tmp_path, settings, workers=1)
    extended = ForceField(str(tmp_path / OUTPUTS[0]))
    for smiles in SERIES.values():
        molecule = to_openff(smiles)
        assert bespoke_torsions(extended, molecule) == bespoke_torsions(force_field, molecule)


def test_a_base_keeps_the_charge_method_that_it_was_fitted_with(tmp_path):
    text = with_charge_method("openff-2.3.0.offxml", "gnn-resp").to_string()
    (base := tmp_path / "base.offxml").write_text(text.replace("gnn-resp-v1", "GNN-RESP"))
    assert main(["parameterize", "CO", "--force-field", str(base), "-o", str(tmp_path)]) == 0
    (ligand,) = json.loads((tmp_path / "report.json").read_text())["ligands"]
    (expected,) = predict_charges([from_smiles("CO")], "gnn-resp")
    assert ligand["charges"] == pytest.approx(expected, abs=1e-5)
    assert "gnn-resp-v1" in (tmp_path / OUTPUTS[0]).read_text()


def test_bad_records_are_named_and_the_rest_are_done(folder, tmp_path, capsys):
    copy, path = shutil.copytree(folder, tmp_path / "out"), tmp_path / "mixed.sdf"
    blocks = [molblock("CCN", "good"), molblock("CCO", "cut")[:150], molblock("CB(O)O", "boronic")]
    path.write_text("\n$$$$\n".join([*blocks, molblock("C[NH3+].[Cl-]", "salt")]))
    assert main(["parameterize", str(path), "-o", str(copy), "-q"]) == 1
    errors = capsys.readouterr().err
    assert re.search(r"mixed.sdf, record 2 \(cut\).*cut off", errors)
    assert re.search(r"mixed.sdf, record 3 \(boronic\).*atom 2 is boron", errors)
    assert re.search(r"mixed.sdf, record 4 \(salt\).*2 separate pieces", errors)
    report = json.loads((copy / "report.json").read_text())
    assert [ligand["name"] for ligand in report["ligands"]] == ["good"]
    (earlier,) = (copy / "earlier").iterdir()
    assert all((earlier / name).read_bytes() == (folder / name).read_bytes() for name in OUTPUTS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty.sdf"], "empty.sdf: the file is empty"),
        (["C" * 200], "over the limit of 500 atoms"),
        (["ligands"], "ligands: no such file"),
        (["C[Si](C)(C)C"], "atom 2 is silicon"),
        (["CCO", "--force-field", "absent.offxml"], "absent.offxml cannot be the force field"),
        (["CCO", "--charge-method", "am1bcc"], "gnn-am1bcc"),
        (["CCO", "--reference", "ani9"], "ani9"),
        (["CCOCC", "--reference", "."], "not a readable ANI model"),
    ],
)
def test_a_failed_run_changes_nothing(folder, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(folder, tmp_path / "out")
    (tmp_path / "empty.sdf").touch()
    assert main(["parameterize", *arguments, "-o", "out"]) == 1
    assert message in capsys.readouterr().err
    assert all((copy / name).read_bytes() == (folder / name).read_bytes() for name in OUTPUTS)


def test_a_failed_scan_leaves_the_base_terms(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise ValueError("no conformer")

    monkeypatch.setattr(scanning, "scan_torsion", fail)
    outcome = openff_ml.parameterize("CCCC", tmp_path, workers=1)
    (bond,) = (b for b in outcome.report["ligands"][0]["bonds"] if b["status"] == "failed")
    assert "no conformer" in bond["reason"]
    assert not bespoke_torsions(outcome.force_field, to_openff("CCCC"))


@pytest.mark.parametrize(
    ("smiles", "bond", "expected"),
    [
        ("COc1ccc(Br)cc1", (1, 2), "COc1ccc(Cl)cc1"),
        ("COc1ccc(C(=O)[O-])cc1", (1, 2), "COc1ccc(C(=O)O)cc1"),
        ("COc1ccc([NH3+])cc1", (1, 2), "COc1ccc(N)cc1"),
        ("COc1ccc([N+](=O)[O-])cc1", (1, 2), "COc1ccc([N+](=O)[O-])cc1"),
        ("COc1ccc([O-])cc1", (1, 2), "O7 is charged"),
        ("COc1ccccc1Br", (1, 2), "COc1ccccc1Cl"),
        ("CCCBr", (1, 2), "Br4, which is too near to replace. --reference aimnet2"),
        ("COc1ccc([N+](C)(C)C)cc1", (1, 2), "COc1ccc(C(C)(C)C)cc1"),
        ("Oc1ccccc1", (0, 1), "Oc1ccccc1"),
        ("OCC", (0, 1), "only hydrogens"),
        ("CCC[NH3+]", (1, 2), "N4 is charged"),
        ("CC=CC", (1, 2), "double bond"),
        ("CCC#N", (1, 2), "linear"),
    ],
)
def test_fragments_suit_the_reference_or_say_why_not(smiles, bond, expected):
    try:
        found = Chem.MolToSmiles(
            Chem.RemoveHs(from_smiles(make_rotor(from_smiles(smiles), bond).smiles))
        )
    except NotScannedError as reason:
        found = str(reason)
    assert expected in found


def test_the_tyk2_series_runs(data, tmp_path):
    rows = read_charge_set(data / "charges/ligands-test.jsonl.gz")
    rows = [row for row in rows if row["series"] == "jacs_set/tyk2"]
    (tmp_path / "tyk2.smi").write_text("".join(f"{r['mapped_smiles']} {r['name']}\n" for r in rows))
    assert main(["parameterize", str(tmp_path / "tyk2.smi"), "-o", str(tmp_path), "-q"]) == 0
    force_field = ForceField(str(tmp_path / "force-field.offxml"))
    assert len(rows) == 15
    for row in rows:
        molecule = Molecule.from_mapped_smiles(row["mapped_smiles"], allow_undefined_stereo=True)
        assert bespoke_torsions(force_field, molecule)
        system = force_field.create_openmm_system(molecule.to_topology())
        assert_runs(system, np.array(row["conformer"]), picoseconds=10)


def test_a_series_shares_the_terms_of_its_common_bond(force_field):
    def amplitudes(name):
        molecule = to_openff(SERIES[name])
        (path,) = {min(m, m[::-1]) for m in molecule.chemical_environment_matches(COMMON)}
        labels = force_field.label_molecules(molecule.to_topology())[0]["ProperTorsions"]
        assert "bespoke" in labels[path].id
        return labels[path].k

    assert amplitudes("biaryl") == amplitudes("<b>&'odd'")


def test_a_rugged_profile_moves_the_terms_less_than_a_clean_one():
    angles = np.linspace(-np.pi, np.pi, 24, endpoint=False)
    design, clean = np.cos(2 * angles)[:, None], 2 * np.cos(2 * angles) + 7
    blocks = [
        Block(np.array([k]), design, clean + rugged * np.cos(7 * angles), np.ones(24))
        for k, rugged in enumerate((0, 5, 0))
    ]
    first, second, fixed = regress(blocks, np.ones(3), np.array([0.3, 0.3, 0]))
    assert 1.7 < first < 2 and 0 < second < 0.4 and fixed == 0


@pytest.mark.parametrize(
    ("smiles", "has_rotors"),
    [
        ("CCO", False),
        ("CC#C", False),
        ("C1CCCCCOC(=O)CCCCC1", False),
        ("CCC=CC", True),
        ("COP(=O)(O)OC", True),
        ("CCS(=O)C", True),
        ("[NH3+]CCCCCCC(=O)[O-]", True),
    ],
)
def test_awkward_molecules_get_a_force_field(smiles, has_rotors, tmp_path):
    outcome = openff_ml.parameterize(smiles, tmp_path, workers=1)
    statuses = set(outcome.report["summary"]["bonds"])
    assert bool(statuses & {"fitted", "kept"}) == has_rotors
    assert not outcome.errors and not statuses & {"failed", "untrusted"}
    system = outcome.force_field.create_openmm_system(to_openff(smiles).to_topology())
    assert_runs(system, conformers(smiles)[1][0], picoseconds=1)


def test_the_named_reference_covers_a_bond_that_ani8_cannot(tmp_path):
    for reference, expected in (("ani8", {"uncovered"}), ("xtb", {"fitted", "kept"})):
        settings = openff_ml.Settings(reference=reference, n_points=12)
        report = openff_ml.parameterize("BrCC(=O)[O-]", tmp_path, settings, workers=1).report
        (bond,) = report["ligands"][0]["bonds"]
        assert bond["status"] in expected
        assert ("--reference aimnet2 or xtb" in bond["reason"]) == (reference == "ani8")


def test_scan_writes_a_table_geometries_and_a_plot(tmp_path, ani8, capsys):
    assert main(["scan", "CCCC <b>", "--bond", "2", "3", "-o", str(tmp_path)]) == 0
    assert "C1-C2-C3-C4" in capsys.readouterr().out
    table = np.genfromtxt(tmp_path / "scan.csv", delimiter=",", names=True)
    frames = list(Chem.SDMolSupplier(str(tmp_path / "scan.sdf"), removeHs=False))
    x = np.array([frame.GetConformer().GetPositions() for frame in frames])
    turns = np.degrees(dihedrals(x, np.array([[0, 1, 2, 3]]))[0][:, 0])
    assert (turns - table["angle_deg"] + 180) % 360 == pytest.approx(180, abs=0.5)
    energies = ani8.evaluate(conformers("CCCC")[0], x).energies
    assert energies - energies.min() == pytest.approx(table["reference_kcal_mol"], abs=0.02)
    assert np.std(table["force_field_kcal_mol"] - table["reference_kcal_mol"]) < 0.6
    ((entry,), _) = read_entries([tmp_path / "scan.sdf"])
    assert (entry.dihedral, len(entry.energies)) == ((0, 1, 2, 3), 24)
    page = (tmp_path / "scan.html").read_text()
    assert 'aria-label="Torsion profiles"' in page and "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CCCC --bond 1 3", "C1 is not bonded to C3"),
        ("CCCC --bond 0 1", "no atom 0"),
        ("CCCF --bond 3 4", "no torsion"),
        ("C1CCCC1 --bond 2 3", "in a ring"),
        ("CCC[NH3+] --bond 2 3", "--reference aimnet2"),
        ("CCCC --bond 2 3 --reference gaussian/b3lyp", "is not a reference"),
        ("CCCC --bond 2 3 --n-points 2", "from 12 to 360"),
    ],
)
def test_scan_says_what_is_wrong(arguments, message, tmp_path, capsys):
    assert main(["scan", *arguments.split(), "-o", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("scan.*"))
