"""Runs in both environments. The tests of DGL and of Recharge's records need BespokeFit's."""

import numpy as np
import pydantic
import pytest
import torch
from helpers import conformers, system_charges, to_openff
from openff.recharge.charges.bcc import BCCCollection, original_am1bcc_corrections
from openff.toolkit import ForceField, Molecule, Topology
from openff.units import unit

from openff_gnncharges import export_bccs, predict_charges, to_dgl, with_bccs, with_charge_method
from openff_gnncharges.features import featurise
from openff_gnncharges.graph import to_graph
from openff_gnncharges.methods import ALIASES
from openff_gnncharges.network import convolve, count_convolutions
from openff_gnncharges.predict import load_method
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.esp import Esp, design_matrix, fit_esp, make_grid
from openff_gnncharges.training.resp import resp_charges
from openff_ml.readers import from_smiles
from openff_ml.training.esp_records import (
    from_recharge,
    read_esp_records,
    to_recharge,
    write_esp_records,
)

LIGAND = "CC(=O)Nc1ccc2[nH]c(S(N)(=O)=O)nc2c1"
CYSTINE = "CC(=O)N[C@@H](CSSC[C@H](NC(C)=O)C(=O)[O-])C(=O)N[C@@H](CCCC[NH3+])C(=O)NC"

older_stack = pytest.mark.skipif(
    not pydantic.VERSION.startswith("1."), reason="this needs the bespokefit environment"
)


@pytest.mark.parametrize("method", ALIASES)
def test_a_saved_force_field_charges_ligand_peptide_and_solvent(method, tmp_path):
    newest = "2.2.1" if pydantic.VERSION.startswith("1.") else "2.3.0"
    base = ForceField(f"openff-{newest}.offxml")
    before = base.to_string()
    with_charge_method(base, method).to_file(str(tmp_path / "ours.offxml"))
    molecules = [to_openff(smiles) for smiles in (LIGAND, CYSTINE, "CS(C)=O")]
    topology = Topology.from_molecules([*molecules, Molecule.from_smiles("O")])
    system = ForceField(str(tmp_path / "ours.offxml")).create_openmm_system(topology)
    expected = np.concatenate([*predict_charges(molecules, method), [-0.834, 0.417, 0.417]])
    assert system_charges(system) == pytest.approx(expected, abs=1e-6)
    assert f'partial_charge_method="{method}-v1"' in (tmp_path / "ours.offxml").read_text()
    assert base.to_string() == before
    again = with_charge_method(tmp_path / "ours.offxml", method)
    assert again["ChargeIncrementModel"].partial_charge_method == f"{method}-v1"


@pytest.mark.parametrize("network", ["gnn-am1", "gnn-am1bcc"])
def test_the_toolkit_applies_our_exported_bccs_as_we_do(network):
    molecules, collection = [to_openff(LIGAND), to_openff(CYSTINE)], export_bccs(f"{network}+bcc")
    assert isinstance(collection, BCCCollection)
    bare, corrected = (predict_charges(molecules, name) for name in (network, f"{network}+bcc"))
    again = predict_charges(molecules, with_bccs(network, collection))
    for molecule, first, second, third in zip(molecules, bare, corrected, again, strict=True):
        theirs = np.zeros(molecule.n_atoms)
        for match in collection.to_smirnoff().find_matches(molecule.to_topology()).values():
            atoms = list(match.environment_match.topology_atom_indices)
            theirs[atoms] += [value.m for value in match.parameter_type.charge_increment]
        assert second - first == pytest.approx(theirs, abs=1e-6)
        assert third == pytest.approx(second, abs=1e-9)


def test_the_original_bccs_turn_am1_into_am1bcc():
    molecules = [from_smiles(LIGAND), from_smiles("c1ccncc1")]
    built = predict_charges(molecules, with_bccs("gnn-am1", original_am1bcc_corrections()))
    for molecule, ours, am1 in zip(
        molecules, built, predict_charges(molecules, "gnn-am1"), strict=True
    ):
        assert ours - am1 == pytest.approx(
            original_corrections().charges(to_graph(molecule)), abs=1e-5
        )
    # Two networks, each about 0.015 e from its labels.
    errors = np.concatenate(built) - np.concatenate(predict_charges(molecules))
    assert np.sqrt(np.mean(errors**2)) < 0.03


def test_bad_or_incomplete_bccs_are_refused():
    with pytest.raises(ValueError, match="tagged 1 and 2"):
        with_bccs("gnn-am1", {"parameters": [{"smirks": "[#6:1]", "value": 0.1}]})
    method = with_bccs("gnn-am1", {"parameters": [{"smirks": "[#6:1]-[#1:2]", "value": 0.1}]})
    with pytest.raises(ValueError, match=r"from atom 1 \(C\) to atom 2 \(O\)"):
        predict_charges([from_smiles("CO")], method)
    with pytest.raises(ValueError, match="no BCCs"):
        export_bccs("gnn-resp")


@older_stack
def test_our_layers_are_dgls_sageconv():
    import dgl.nn

    molecule, weights = to_openff(CYSTINE), load_method("gnn-am1bcc").weights
    graph, features = to_dgl(molecule), featurise(to_graph(molecule))
    inputs = graph.ndata["feat"]
    for k in range(count_convolutions(weights)):
        layer = dgl.nn.SAGEConv(*weights[f"sage.{k}.self"].shape, "mean")
        names = {"fc_self.weight": "self", "fc_neigh.weight": "neighbours", "fc_self.bias": "bias"}
        layer.load_state_dict(
            {a: torch.tensor(weights[f"sage.{k}.{b}"].T) for a, b in names.items()}
        )
        theirs = layer(graph, inputs).detach()
        ours = convolve(weights, k, inputs.numpy(), features.neighbour_mean().dot)
        assert ours == pytest.approx(theirs.numpy(), abs=1e-4)
        inputs = theirs.relu()


def made_up_esp(smiles):
    """The potential of charges that sit a little off their atoms, so that no fit is exact."""
    numbers, (x,) = conformers(smiles)
    grid, sites = make_grid(numbers, x), x + np.random.default_rng(0).normal(0, 0.05, x.shape)
    return Esp(x, grid, design_matrix(sites, grid) @ predict_charges([from_smiles(smiles)])[0])


@older_stack
@pytest.mark.parametrize("smiles", ["CCC(=O)NC", "CCO"])
def test_recharge_reads_our_records_and_gets_our_resp_charges(smiles, tmp_path):
    from openff.recharge.charges.library import LibraryChargeCollection, LibraryChargeGenerator
    from openff.recharge.charges.resp import generate_resp_charge_parameter

    esp, path = made_up_esp(smiles), tmp_path / "records.jsonl"
    write_esp_records(path, {smiles: [esp]})
    (record,) = to_recharge(path)
    library = LibraryChargeCollection(parameters=[generate_resp_charge_parameter([record], None)])
    theirs = LibraryChargeGenerator.generate(to_openff(smiles), library).ravel()
    assert resp_charges(from_smiles(smiles), fit_esp([esp])) == pytest.approx(theirs, abs=2e-3)

    from_recharge(path, [record])
    ((_, (again,)),) = read_esp_records(path)
    assert again.values == pytest.approx(esp.values, abs=1e-4)


def test_our_grid_weighs_errors_as_recharges_does():
    from openff.recharge.grids import GridGenerator, MSKGridSettings

    numbers, (x,) = conformers(LIGAND)
    grid = GridGenerator.generate(to_openff(LIGAND), x * unit.angstrom, MSKGridSettings())
    (charges,) = predict_charges([from_smiles(LIGAND)])
    theirs, ours = (
        np.std(design_matrix(x, points) @ charges)
        for points in (grid.m_as("angstrom"), make_grid(numbers, x))
    )
    assert ours == pytest.approx(theirs, rel=0.03)
