import csv

import numpy as np
import pytest
from helpers import molblock, system_charges, to_openff
from openff.toolkit import ForceField, Molecule, Topology
from rdkit import Chem

from openff_ani.molecules import embed
from openff_gnncharges import predict_charges
from openff_ml import charging
from openff_ml.cli import main
from openff_ml.readers import from_smiles

SMILES = ["C[C@H](N)C(=O)Nc1ccncc1", "CC(=O)[O-]", "CN(C)C", "C[NH+](C)C"]


@pytest.fixture
def ligands(tmp_path):
    path = tmp_path / "in.smi"
    path.write_text("".join(f"{smiles} ={k}<&>\n" for k, smiles in enumerate(SMILES)))
    return str(path)


def expected(method="gnn-am1bcc"):
    return predict_charges(map(from_smiles, SMILES), method)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_toolkit_reads_the_charges_in_our_sdf(ligands, tmp_path):
    output = str(tmp_path / "out.sdf")
    assert main(["charges", ligands, "-o", output, "--charge-method", "gnn-resp"]) == 0
    molecules = Molecule.from_file(output)
    for molecule, smiles, charges in zip(molecules, SMILES, expected("gnn-resp"), strict=True):
        assert molecule.partial_charges.m == pytest.approx(charges, abs=1e-5)
        assert molecule.is_isomorphic_with(Molecule.from_smiles(smiles))


def test_an_sdf_keeps_its_coordinates_isotopes_and_fields(tmp_path):
    block = molblock("CO", "methanol").replace("M  END", "M  ISO  1   1  13\nM  END")
    fields = "> <IC50>\n1.5\n\n> <atom.dprop.PartialCharge>\n9 9 9 9 9 9\n\n$$$$\n"
    (tmp_path / "in.sdf").write_text(block + fields)
    assert main(["charges", str(tmp_path / "in.sdf"), "-o", str(tmp_path / "out.sdf")]) == 0
    before, after = (
        next(Chem.SDMolSupplier(str(tmp_path / name), removeHs=False))
        for name in ("in.sdf", "out.sdf")
    )
    assert after.GetConformer().GetPositions() == pytest.approx(
        before.GetConformer().GetPositions()
    )
    assert (after.GetProp("_Name"), after.GetProp("IC50")) == ("methanol", "1.5")
    assert after.GetAtomWithIdx(0).GetIsotope() == 13
    assert after.GetAtomWithIdx(1).GetDoubleProp("PartialCharge") == pytest.approx(-0.6, abs=0.02)


def test_rdkit_reads_the_molecules_and_charges_in_our_mol2(ligands, tmp_path):
    assert main(["charges", ligands, "-o", str(tmp_path / "out.MOL2")]) == 0
    blocks = (tmp_path / "out.MOL2").read_text().split("@<TRIPOS>MOLECULE")[1:]
    for block, smiles, charges in zip(blocks, SMILES, expected(), strict=True):
        molecule = Chem.MolFromMol2Block(f"@<TRIPOS>MOLECULE{block}", removeHs=False)
        found = [float(atom.GetProp("_TriposPartialCharge")) for atom in molecule.GetAtoms()]
        assert found == pytest.approx(charges, abs=1e-5)
        assert Chem.MolToSmiles(Chem.RemoveHs(molecule)) == Chem.CanonSmiles(smiles)


def test_library_charges_reach_each_molecule_and_no_other(ligands, tmp_path):
    assert main(["charges", ligands, "[H][H]", "-o", str(tmp_path / "out.offxml")]) == 0
    force_field = ForceField("openff-2.2.1.offxml", str(tmp_path / "out.offxml"))
    topology = Topology.from_molecules(map(to_openff, SMILES))
    charges = system_charges(force_field.create_openmm_system(topology))
    assert charges == pytest.approx(np.concatenate(expected()), abs=1e-5)
    assert not force_field["LibraryCharges"].find_matches(to_openff("CCN(C)C").to_topology())


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_bad_molecule_is_named_and_the_rest_are_written(
    ligands, tmp_path, capsys, monkeypatch, workers
):
    monkeypatch.setattr(charging, "_WORTH_WORKERS", 2)
    monkeypatch.setattr(charging, "_RECORDS_PER_JOB", 2)
    command = ["charges", "CB(O)O", ligands, "-o", str(tmp_path / "out.csv"), "--workers", workers]
    assert main(command) == 1
    assert "SMILES CB(O)O: atom 2 is boron" in capsys.readouterr().err
    rows = read_csv(tmp_path / "out.csv")
    assert [float(r["charge_e"]) for r in rows] == pytest.approx(
        np.concatenate(expected()), abs=1e-5
    )
    assert (rows[0]["name"], rows[0]["method"]) == ("'=0<&>", "gnn-am1bcc-v1")


def test_a_run_that_cannot_succeed_overwrites_nothing(tmp_path, capsys):
    path = tmp_path / "kept.sdf"
    path.write_text(molblock("CO"))
    for arguments, message in [
        ([str(path)], "also an input"),
        (["CB(O)O"], "boron"),
        (["CO", "--charge-method", "am1bcc"], "is not one of"),
        (["CO", "--charge-method", str(tmp_path)], "not a readable charge model"),
    ]:
        assert main(["charges", *arguments, "-o", str(path)]) == 1
        assert message in capsys.readouterr().err
    assert path.read_text() == molblock("CO")


def test_a_pdb_file_is_charged_whole_and_needs_its_hydrogens(tmp_path, capsys):
    peptide = Chem.AddHs(Chem.MolFromSequence("AFS"), addResidueInfo=True)
    peptide = embed(peptide, 1, seed=1)
    Chem.MolToPDBFile(peptide, str(tmp_path / "whole.pdb"))
    Chem.MolToPDBFile(Chem.RemoveHs(peptide), str(tmp_path / "bare.pdb"))
    command = ["charges", str(tmp_path / "whole.pdb"), str(tmp_path / "bare.pdb")]
    assert main([*command, "-o", str(tmp_path / "out.csv")]) == 1
    assert "bare.pdb: a PDB file must hold" in capsys.readouterr().err
    rows = read_csv(tmp_path / "out.csv")
    assert [float(r["charge_e"]) for r in rows] == pytest.approx(
        predict_charges([peptide])[0], abs=1e-5
    )
    assert (rows[1]["atom_name"], rows[1]["residue"], rows[1]["residue_number"]) == (
        "CA",
        "ALA",
        "1",
    )


@pytest.mark.parametrize(
    "name",
    [
        "cyx-disulfide-peptide.pdb",
        "3ip9-fluorescein-labelled.sdf",
        "nonstandard-residue-peptide.sdf",
    ],
)
def test_disulfides_labels_and_modified_residues_are_charged(data, tmp_path, name):
    assert main(["charges", str(data / "proteins" / name), "-o", str(tmp_path / "out.sdf")]) == 0
    (molecule,) = Chem.SDMolSupplier(str(tmp_path / "out.sdf"), removeHs=False)
    charges = np.array(molecule.GetProp("atom.dprop.PartialCharge").split(), dtype=float)
    assert len(charges) == molecule.GetNumAtoms()
    assert charges.sum() == pytest.approx(Chem.GetFormalCharge(molecule), abs=1e-5)
    assert np.abs(charges).max() < 1.6
