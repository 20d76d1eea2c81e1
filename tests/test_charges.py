import subprocess
import sys

import numpy as np
import pytest
from helpers import read_charge_set, system_charges, to_openff
from hypothesis import given
from hypothesis import strategies as st
from openff.toolkit import ForceField, Molecule, Topology
from openff.toolkit.utils import GLOBAL_TOOLKIT_REGISTRY
from openff.toolkit.utils.exceptions import ChargeMethodUnavailableError
from rdkit import Chem

from openff_gnncharges import (
    GNNToolkitWrapper,
    UnsupportedMoleculeError,
    predict_charges,
    register,
    with_charge_method,
)
from openff_gnncharges.graph import to_graph
from openff_gnncharges.resonance import average_formal_charges
from openff_gnncharges.training.am1 import am1_charges
from openff_gnncharges.training.bcc import bond_corrections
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


def charges_of(smiles):
    return predict_charges([from_smiles(smiles)])[0]


@given(st.sampled_from(VARIED), st.randoms())
def test_charges_follow_their_atoms_and_sum_to_the_total(smiles, random):
    molecule = from_smiles(smiles)
    order = random.sample(range(molecule.GetNumAtoms()), molecule.GetNumAtoms())
    original, shuffled = predict_charges([molecule, Chem.RenumberAtoms(molecule, order)])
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
    for other in drawings[1:]:
        assert charges_of(other) == pytest.approx(charges_of(drawings[0]), abs=1e-5)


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


def test_published_drawings_agree(data):
    for line in (data / "charges/equivalent-drawings.tsv").read_text().splitlines():
        name, *drawings = line.split("\t")
        assert np.ptp([charges_of(smiles) for smiles in drawings], axis=0).max() < 1e-4, name


def test_charges_are_near_am1bcc_computed_afresh():
    molecules = [
        from_smiles("CC(=O)Nc1ccc(OCC#N)cc1"),
        from_smiles("Cc1ccsc1C(=O)NCC[NH3+]"),
        from_smiles("[O-]C(=O)CCn1cnc(CF)c1"),
        from_smiles("CN(C)S(=O)(=O)c1cc(Cl)cnc1OC1CC1"),
    ]
    labels = [am1_charges(molecule) + bond_corrections(molecule) for molecule in molecules]
    errors = np.concatenate(predict_charges(molecules)) - np.concatenate(labels)
    assert np.sqrt(np.mean(errors**2)) < 0.03


def test_charges_are_near_openeye_elf10(data):
    rows = read_charge_set(data / "charges/ligands-test.jsonl.gz")
    predicted = predict_charges([from_smiles(row["mapped_smiles"]) for row in rows])
    errors = np.concatenate(predicted) - np.concatenate([row["charges"]["elf10"] for row in rows])
    assert np.sqrt(np.mean(errors**2)) < 0.025


def test_each_piece_of_a_salt_is_charged_alone():
    salt = charges_of("[Na+].CC(=O)[O-]")
    assert salt[0] == pytest.approx(1, abs=1e-12)
    assert salt[1:] == pytest.approx(charges_of("CC(=O)[O-]"), abs=1e-5)


def test_a_mutation_does_not_move_distant_charges():
    backbone = "N" + "[C@@H](C)C(=O)N" * 20
    alanine, lysine = (charges_of(f"CC(=O){backbone}C({r})C(=O)NC") for r in ("C", "CCCC[NH3+]"))
    assert np.abs(alanine[:50] - lysine[:50]).max() < 0.001


@pytest.mark.parametrize(
    ("molecule", "message"),
    [
        (from_smiles("CB(O)O"), "atom 2 is boron"),
        (from_smiles("C[CH]C"), r"atom 2 \(C\) is a radical"),
        (from_smiles("FI(F)(F)(F)F"), r"not trained on bonds like .* \(I\)"),
        (Chem.MolFromSmiles("CCO"), "implicit hydrogens"),
        (None, "RDKit"),
    ],
)
def test_a_refusal_names_the_atom_and_spares_the_batch(molecule, message):
    with pytest.raises(UnsupportedMoleculeError, match=f"molecule 2: .*{message}") as caught:
        predict_charges([from_smiles("CCO"), molecule, from_smiles("CCN")])
    assert caught.value.charges[1] is None
    assert caught.value.charges[2] == pytest.approx(charges_of("CCN"), abs=1e-5)


@pytest.mark.parametrize("method", ["gnn-am1bcc", "GNN-AM1BCC", "gnn-am1bcc-v1"])
def test_the_wrapper_gives_the_same_charges(method):
    molecule = to_openff(VARIED[3])
    molecule.assign_partial_charges(method, toolkit_registry=GNNToolkitWrapper())
    assert molecule.partial_charges.m_as("e") == pytest.approx(charges_of(VARIED[3]), abs=1e-6)


def test_the_wrapper_rejects_other_methods():
    with pytest.raises(ChargeMethodUnavailableError):
        to_openff("CCO").assign_partial_charges("am1bcc", toolkit_registry=GNNToolkitWrapper())


def test_registering_twice_adds_one_wrapper_at_the_end():
    register()
    register()
    ours = [isinstance(t, GNNToolkitWrapper) for t in GLOBAL_TOOLKIT_REGISTRY.registered_toolkits]
    assert ours == [False] * (len(ours) - 1) + [True]


@pytest.mark.parametrize("name", ["openff-2.3.0.offxml", "openff-2.2.1.offxml"])
def test_a_force_field_uses_our_charges_but_keeps_its_water(name):
    base = ForceField(name)
    before = base.to_string()
    text = with_charge_method(base, "gnn-am1bcc").to_string()
    topology = Topology.from_molecules([to_openff(VARIED[0]), Molecule.from_smiles("O")])
    charges = system_charges(ForceField(text).create_openmm_system(topology))
    assert charges == pytest.approx([*charges_of(VARIED[0]), -0.834, 0.417, 0.417], abs=1e-6)
    assert 'partial_charge_method="gnn-am1bcc-v1"' in text
    assert base.to_string() == before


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
