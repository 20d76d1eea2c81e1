import gzip

import numpy as np
import pytest
from helpers import molblock
from openff.toolkit import Topology
from rdkit import Chem
from rdkit.Chem import AllChem

from openff_ani.molecules import embed
from openff_gnncharges import predict_charges
from openff_ml import InputError, readers, text_files

SMILES = ["C[C@H](N)/C=C\\F", "O=[N+]([O-])c1cc[nH]c1"]
EXPECTED = [(name, Chem.CanonSmiles(s)) for name, s in zip(("lig a", "b"), SMILES, strict=True)]
A, B = SMILES
SDF = f"{molblock(A, 'lig a')}> <note>\nx\n\n$$$$\n{molblock(B, 'b')}$$$$\n"


def flat_sdf(write):
    molecules = [Chem.MolFromSmiles(f"{s} {name}") for name, s in EXPECTED]
    return "$$$$\n".join(map(write, molecules))


def read(path, contents):
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    records = readers.read_records(path)
    return [(r.name, Chem.MolToSmiles(Chem.RemoveHs(r.molecule()))) for r in records]


@pytest.mark.parametrize(
    ("name", "contents"),
    {
        "plain.sdf": SDF,
        "WINDOWS.SDF": "\ufeff" + SDF.replace("\n", "\r\n"),
        "blank-lines.sdf": "\n\n" + SDF.replace("$$$$\n", "$$$$\n\n"),
        "no-terminator.sdf": SDF.removesuffix("$$$$\n"),
        "zipped.sdf.gz": gzip.compress(SDF.encode()),
        "flat-without-hydrogens.sdf": flat_sdf(Chem.MolToMolBlock),
        "v3000.sdf": flat_sdf(Chem.MolToV3KMolBlock),
        "plain.smi": f"{A} lig a\n{B} b\n",
        "windows.smi": f"\ufeff\r\n# my series\r\n{A}\tlig a\t5.2\r\n\r\n{B}\tb\t6.1",
        "header.smi": f"SMILES Name\n{A} lig a\n{B} b\n",
        "extended.smi": f"{A} |a:1| lig a\n{B} b\n",
        "headless.csv": f'"{A}","lig a"\n{B},b\n',
        "sheet.csv": f"Series 4;;\n\nID;pIC50;Canonical SMILES\nlig a;5,2;{A}\n;;\nb;6,1;{B}\n",
        "name-first.txt": f"Name SMILES\nlig a {A}\nb {B}\n",
        "scaffolds.csv": f"name,scaffold_smiles,smiles\nlig a,C,{A}\nb,C,{B}\n",
        "pubchem.csv": f"Title,CanonicalSMILES,IsomericSMILES\nlig a,C,{A}\nb,C,{B}\n",
        "labelled.smi": f"[13CH3:7]{A[1:]} lig a\n{B} b\n",
    }.items(),
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_files_as_people_save_them(tmp_path, name, contents):
    assert read(tmp_path / name, contents) == EXPECTED


def test_a_pdb_file_keeps_its_stereochemistry_ions_and_first_location(tmp_path):
    peptide = embed(Chem.AddHs(Chem.MolFromSequence("AT"), addResidueInfo=True), 1, seed=1)
    ion = "TER\nHETATM   99 {0}    {0} B   1      30.000  20.000  20.000  1.00  0.00          {0}\n"
    lines = Chem.MolToPDBBlock(peptide).replace("CONECT", f"{ion}CONECT", 1).split("\n")
    lines[1:2] = [f"{lines[1][:16]}{location}{lines[1][17:]}" for location in "AB"]
    text = "\n".join(lines)
    expected = Chem.CanonSmiles(f"{Chem.MolToSmiles(peptide)}.[Zn+2]")
    assert read(tmp_path / "a.pdb", text.format("ZN")) == [("a", expected)]
    with pytest.raises(InputError, match="Not recognised: B:FE"):
        read(tmp_path / "a.pdb", text.format("FE"))


@pytest.mark.parametrize("sequence", ["PACDEFGHIK", "LMNQRSTVWYP"])
@pytest.mark.parametrize("is_ionised", [False, True])
def test_every_residue_gets_its_bonds_and_charges_back(tmp_path, sequence, is_ionised):
    peptide = Chem.MolFromSequence(sequence)
    changes = {"[OH]C=O": -1, "[SH]": -1, "[OH]c": -1, "[NX3;!H0;!$(N[CX3])]": 1, "[#7X2]": 1}
    for pattern, charge in changes.items() if is_ionised else ():
        for index, *_ in peptide.GetSubstructMatches(Chem.MolFromSmarts(pattern)):
            peptide.GetAtomWithIdx(index).SetFormalCharge(charge)
    Chem.SanitizeMol(peptide)
    AllChem.Compute2DCoords(peptide := Chem.AddHs(peptide, addResidueInfo=True))
    for atom in peptide.GetAtoms():
        atom.GetPDBResidueInfo().SetResidueName("UNK")  # so that only CONECT lines give bonds
    Chem.MolToPDBFile(peptide, str(path := tmp_path / "a.pdb"), flavor=8)
    # Charges tell every atom's state, but not which resonance form was drawn.
    found, expected = predict_charges([readers.read_records(path)[0].molecule(), peptide])
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_protein_is_read_as_the_toolkit_reads_it(data):
    path = data / "proteins/hewl-1E8L.pdb"
    ours, theirs = readers.read_records(path)[0].molecule(), Topology.from_pdb(path)
    assert np.abs(np.subtract(*predict_charges([ours, theirs.molecule(0)]))).max() < 1e-4
    assert ours.GetConformer().GetPositions() == pytest.approx(theirs.get_positions().m_as("Å"))


def test_a_residue_that_lacks_one_hydrogen_is_named(tmp_path):
    peptide = embed(Chem.AddHs(Chem.MolFromSequence("AS"), addResidueInfo=True), 1, seed=1)
    (match,) = peptide.GetSubstructMatches(Chem.MolFromSmarts("[#1]O[CX4]"))
    (peptide := Chem.RWMol(peptide)).RemoveAtom(match[0])
    with pytest.raises(InputError, match=r"Not recognised: A:SER#2\.$"):
        read(tmp_path / "a.pdb", Chem.MolToPDBBlock(peptide))


def test_an_untitled_record_is_named_after_its_place(tmp_path):
    assert read(tmp_path / "Lig.mol", molblock("CCO")) == [("Lig_1", "CCO")]


def test_a_string_is_a_smiles_and_atom_maps_set_the_order():
    (record,) = readers.read_records("[H:3][O:2][H:1]")
    assert [atom.GetSymbol() for atom in record.molecule().GetAtoms()] == ["H", "O", "H"]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.smi", "C1CC x", "unclosed ring"),
        ("a.smi", "CC\u2013O x", "not a valid SMILES"),
        ("a.smi", "CN(C)(C)C x", r"atom 2 \(N\) has too many bonds"),
        ("a.smi", "c1ccnc1 x", "aromatic"),
        ("a.smi", "C~C x", "no ordinary order"),
        ("a.sdf", molblock("CCO")[:200], "cut off"),
        ("a.sdf", molblock("CCO").replace(" O ", " Zz"), "Zz"),
        ("a.sdf", molblock("CCO") * 2, "several molecules"),
        ("a.sdf", " \n", "a.sdf: the file is empty"),
        ("a.smi", "CCO x\nCCN \xe9".encode("latin-1"), "a.smi, line 2: this is not UTF-8"),
        ("a.smi.gz", b"CCO", "cannot be read"),
        ("a.mol2", "@<TRIPOS>MOLECULE", "MOL2 holds no formal charges"),
        ("a.csv", "old smiles,new smiles\nC,N", "old smiles and new smiles"),
        ("a.docx", "CCO", "must end in one of"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_errors_name_the_cause(tmp_path, name, contents, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, contents)


def test_missing_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.sdf: no such file"):
        readers.read_records("absent.sdf")
    (many := tmp_path / "many.smi").write_text("C\n" * 11)
    with pytest.raises(InputError, match="limited to 10 molecules"):
        readers.read_sources(["CCO", many], 10)
    monkeypatch.setattr(text_files, "MAX_LINES", 10)
    with pytest.raises(InputError, match="limit of 10 lines"):
        readers.read_records(many)
    monkeypatch.setattr(text_files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "big.smi.gz", gzip.compress(b"C\n" * 1000))
