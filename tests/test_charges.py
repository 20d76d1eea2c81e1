import json
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, am1bcc, read_charge_set, to_openff
from hypothesis import given
from hypothesis import strategies as st
from openff.toolkit.utils import GLOBAL_TOOLKIT_REGISTRY
from openff.toolkit.utils.exceptions import ChargeMethodUnavailableError
from rdkit import Chem

from openff_gnncharges import (
    GNNToolkitWrapper,
    UnsupportedMoleculeError,
    predict_charges,
    register,
)
from openff_gnncharges.graph import to_graph
from openff_gnncharges.methods import ALIASES
from openff_gnncharges.resonance import average_formal_charges
from openff_gnncharges.training.symmetry import symmetrise, symmetry_classes
from openff_ml.readers import from_smiles

VARIED = [
    "CC(=O)Nc1ccc(O)cc1",
    "[NH3+]CC(=O)[O-]",
    "Cc1c[nH+]c[nH]1",
    "O=[N+]([O-])c1ccc([O-])cc1",
    "CS(=O)(=O)[N-]C(C)=O",
    "COP(=O)([O-])[O-]",
    "FC(F)(F)c1cc(Br)c(I)cc1Cl",
    "C1CC12CC2C1CCC1",
]


every_method = pytest.mark.parametrize("method", ALIASES)


def charges_of(smiles, method="gnn-am1bcc"):
    return predict_charges([from_smiles(smiles)], method)[0]


@every_method
@given(st.sampled_from(VARIED), st.randoms())
def test_charges_follow_their_atoms_and_sum_to_the_total(method, smiles, random):
    molecule = from_smiles(smiles)
    order = random.sample(range(molecule.GetNumAtoms()), molecule.GetNumAtoms())
    original, shuffled = predict_charges([molecule, Chem.RenumberAtoms(molecule, order)], method)
    assert shuffled == pytest.approx(original[order], abs=1e-5)
    assert original.sum() == pytest.approx(Chem.GetFormalCharge(molecule), abs=1e-9)


@pytest.mark.parametrize(
    "drawings",
    [
        ("CC(=O)[O-]", "CC([O-])=O"),
        ("CS(C)=O", "C[S+](C)[O-]"),
        ("CS(C)(=O)=O", "C[S+2](C)([O-])[O-]"),
        ("CC(=O)NC", "CC([O-])=[NH+]C"),
        ("CNC(N)=[NH2+]", "C[NH+]=C(N)N", "CN[C+](N)N"),
        ("[O-]C1=CC=CC=C1", "O=C1[CH-]C=CC=C1"),
        ("CN=[N+]=[N-]", "C[N-][N+]#N"),
    ],
)
def test_resonance_forms_get_the_same_charges(drawings):
    for method in ALIASES:
        assert np.ptp([charges_of(smiles, method) for smiles in drawings], axis=0).max() < 1e-5


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("CC(=O)[O-]", [0, 0, -1 / 2, -1 / 2]),
        ("NC(N)=[NH2+]", [1 / 3, 0, 1 / 3, 1 / 3]),
        ("C[N+](=O)[O-]", [0, 1, -1 / 2, -1 / 2]),
        ("[nH+]1ccc(N)cc1", [1 / 2, 0, 0, 0, 1 / 2, 0, 0]),
        ("[nH+]1cc(N)ccc1", [1, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_formal_charges_average_over_the_best_forms(smiles, expected):
    averages = average_formal_charges(to_graph(from_smiles(smiles)))
    assert averages[: len(expected)] == pytest.approx(expected)


@every_method
def test_published_drawings_agree(data, method):
    for line in (data / "charges/equivalent-drawings.tsv").read_text().splitlines():
        name, *drawings = line.split("\t")
        assert np.ptp([charges_of(s, method) for s in drawings], axis=0).max() < 1e-4, name


@every_method
def test_hard_molecules_get_what_their_table_asks(data, method):
    for line in (data / "charges/hard-molecules.tsv").read_text().splitlines()[1:]:
        smiles, kind, must, guide = line.split("\t")
        molecule = from_smiles(smiles)
        try:
            charges = charges_of(smiles, method)
        except UnsupportedMoleculeError as error:
            assert "refuse" in must and re.search(r"atom \d+", str(error)), smiles
            continue
        assert kind not in ("radical", "element"), smiles
        assert charges == pytest.approx(symmetrise(symmetry_classes(molecule), charges), abs=1e-4)
        formal = np.array([atom.GetFormalCharge() for atom in molecule.GetAtoms()])
        for piece in map(list, Chem.GetMolFrags(molecule)):
            assert charges[piece].sum() == pytest.approx(formal[piece].sum(), abs=1e-6), smiles
        if kind == "long zwitterion":
            chain = [a.GetIdx() for a in molecule.GetAtoms() if 3 < a.GetIdx() < 13]
            chain += [n.GetIdx() for i in chain for n in molecule.GetAtomWithIdx(i).GetNeighbors()]
            assert abs(charges[list(set(chain) - {3, 13})].sum()) < 0.05
        # AmberTools gives resonance-equivalent atoms unequal charges, so it is no guide there.
        if guide and method == "gnn-am1bcc" and kind != "symmetry":
            expected = [float(value) for value in re.findall(r"[-+][\d.]+", guide)]
            assert charges[: len(expected)] == pytest.approx(expected, abs=0.12), smiles


def test_released_charges_never_change():
    """If this fails, restore the old behaviour, and give the new one a new version."""
    rows = list(map(json.loads, (ROOT / "tests/released-charges.jsonl").read_text().splitlines()))
    assert {row["method"] for row in rows} >= set(ALIASES.values())
    for row in rows:
        found = charges_of(row["smiles"], row["method"])
        assert found == pytest.approx(row["charges"], abs=1e-5), (row["method"], row["smiles"])


def test_charges_are_near_am1bcc_computed_afresh():
    molecules = [
        from_smiles("CC(=O)Nc1ccc(OCC#N)cc1"),
        from_smiles("Cc1ccsc1C(=O)NCC[NH3+]"),
        from_smiles("[O-]C(=O)CCn1cnc(CF)c1"),
        from_smiles("CN(C)S(=O)(=O)c1cc(Cl)cnc1OC1CC1"),
    ]
    labels = [am1bcc(molecule) for molecule in molecules]
    errors = np.concatenate(predict_charges(molecules)) - np.concatenate(labels)
    assert np.sqrt(np.mean(errors**2)) < 0.02


def test_charges_are_near_openeye_elf10(data):
    rows = read_charge_set(data / "charges/ligands-test.jsonl.gz")
    predicted = predict_charges([from_smiles(row["mapped_smiles"]) for row in rows])
    errors = np.concatenate(predicted) - np.concatenate([row["charges"]["elf10"] for row in rows])
    assert np.sqrt(np.mean(errors**2)) < 0.022


@every_method
def test_each_piece_of_a_salt_is_charged_alone(method):
    salt = charges_of("[Na+].CC(=O)[O-]", method)
    assert salt[0] == pytest.approx(1, abs=1e-12)
    assert salt[1:] == pytest.approx(charges_of("CC(=O)[O-]", method), abs=1e-5)
    assert charges_of("[Zn+2]", method) == pytest.approx([2], abs=1e-12)


@every_method
@pytest.mark.parametrize(
    ("side_chain", "n_residues"),
    [
        ("CCCC[NH3+]", 12),
        ("CC(=O)[O-]", 12),
        ("COP(=O)([O-])[O-]", 20),
        ("C(C)OP(=O)([O-])[O-]", 20),
        ("Cc1ccc([O-])cc1", 20),
    ],
)
def test_a_mutation_does_not_move_distant_charges(method, side_chain, n_residues):
    backbone = "CC(=O)N" + "[C@@H](C)C(=O)N" * n_residues
    before, after = (charges_of(f"{backbone}C({r})C(=O)NC", method) for r in ("C", side_chain))
    # The heavy atoms of the first seven residues.
    assert np.abs(before[:38] - after[:38]).max() < 0.001


@every_method
def test_three_hundred_glutamates_are_alike(method):
    charges = charges_of("CC(=O)" + "N[C@@H](CCC(=O)[O-])C(=O)" * 300 + "NC", method)
    assert charges.sum() == pytest.approx(-300, abs=1e-6)
    assert np.ptp(charges[3 : 3 + 9 * 300].reshape(300, 9)[10:-10], axis=0).max() < 1e-4
    assert np.abs(charges).max() < 1.2


@pytest.mark.parametrize("smiles", [*VARIED, "O=c1cc(-c2c[nH]c3ccccc23)n(C)cc1", "[O-][n+]1ccccc1"])
def test_large_molecules_get_the_same_charges_in_pieces(smiles, monkeypatch):
    whole = charges_of(smiles, "gnn-am1+bcc")
    monkeypatch.setattr("openff_gnncharges.graph._KEKULISED_WHOLE", 0)
    monkeypatch.setattr("openff_gnncharges.model._ATOMS_PER_PASS", 3)
    assert charges_of(smiles, "gnn-am1+bcc") == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize(
    ("molecule", "message"),
    [
        (from_smiles("CB(O)O"), "atom 2 is boron"),
        (from_smiles("C[CH]C"), r"atom 2 \(C\) is a radical"),
        (from_smiles("FI(F)(F)(F)F"), r"atom 2 \(I\), bonded to atom 1 \(F\), .* has not learned"),
        (Chem.MolFromSmiles("CCO"), "implicit hydrogens"),
        (None, "RDKit"),
    ],
)
def test_a_refusal_names_the_atom_and_spares_the_batch(molecule, message):
    with pytest.raises(UnsupportedMoleculeError, match=f"molecule 2: .*{message}") as caught:
        predict_charges([from_smiles("CCO"), molecule, from_smiles("CCN")])
    assert caught.value.charges[1] is None
    assert caught.value.charges[2] == pytest.approx(charges_of("CCN"), abs=1e-5)


@pytest.mark.parametrize("method", [*ALIASES, "GNN-AM1BCC", "gnn-am1bcc-v1"])
def test_the_wrapper_gives_the_same_charges(method):
    molecule = to_openff(VARIED[3])
    molecule.assign_partial_charges(method, toolkit_registry=GNNToolkitWrapper())
    assert molecule.partial_charges.m_as("e") == pytest.approx(
        charges_of(VARIED[3], method), abs=1e-6
    )


def test_the_wrapper_rejects_other_methods():
    with pytest.raises(ChargeMethodUnavailableError):
        to_openff("CCO").assign_partial_charges("am1bcc", toolkit_registry=GNNToolkitWrapper())


def test_registering_twice_adds_one_wrapper_at_the_end():
    register()
    register()
    ours = [isinstance(t, GNNToolkitWrapper) for t in GLOBAL_TOOLKIT_REGISTRY.registered_toolkits]
    assert ours == [False] * (len(ours) - 1) + [True]


def test_any_force_field_registers_the_methods_without_loading_them():
    script = """
import sys
from openff.toolkit import ForceField, Molecule
ForceField("openff-2.3.0.offxml")
assert "openff_gnncharges.model" not in sys.modules
Molecule.from_smiles("CCO").assign_partial_charges("gnn-am1bcc-v1")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
