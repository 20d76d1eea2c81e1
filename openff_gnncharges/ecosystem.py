"""Exchanges corrections with OpenFF Recharge, and graphs with DGL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rdkit import Chem

from openff_gnncharges.corrections import Corrections
from openff_gnncharges.domain import check_atoms
from openff_gnncharges.features import featurise
from openff_gnncharges.graph import to_graph
from openff_gnncharges.model import ChargeModel
from openff_gnncharges.predict import Method, load_method

if TYPE_CHECKING:
    from openff.toolkit import Molecule


def export_bccs(method: Method) -> Any:
    """Returns the corrections of a ``+bcc`` method as a Recharge ``BCCCollection``."""
    from openff.recharge.charges.bcc import BCCCollection

    model = load_method(method)
    if model.corrections is None:
        raise ValueError(f"{model.card['name']} is a network alone, and has no BCCs.")
    return BCCCollection(**model.corrections.to_dict())


def with_bccs(method: Method, collection: Any) -> ChargeModel:
    """Returns a method, for `predict_charges`, that is a network with other corrections.

    Args:
        method: The method whose network to use. Its own corrections, if any, are left out.
        collection: A Recharge ``BCCCollection``, or its parsed JSON.
    """
    if not isinstance(collection, Mapping):
        collection = {**vars(collection), "parameters": map(vars, collection.parameters)}
    model = load_method(method)
    network = model.card.get("network", model.card["name"])
    card = {"name": f"{network} with other BCCs", "network": network}
    return model.corrected(Corrections.from_dict(collection), card)


def to_dgl(molecule: Molecule | Chem.Mol) -> Any:
    """Returns a DGL graph with both directions of each bond.

    Its ``ndata`` holds the network's inputs as ``feat``, and the mean ``formal_charge`` in e.
    """
    try:
        import dgl
    except ModuleNotFoundError:
        raise ModuleNotFoundError("to_dgl needs DGL: conda install -c conda-forge dgl") from None
    import torch

    graph = to_graph(molecule)
    check_atoms(graph, "to_dgl")
    features = featurise(graph)
    bonds = torch.tensor(features.bonds)
    result = dgl.graph((bonds.ravel(), bonds.flip(1).ravel()), num_nodes=len(graph.numbers))
    result.ndata["feat"] = torch.from_numpy(features.atoms)
    result.ndata["formal_charge"] = torch.from_numpy(features.formal_charges)
    return result
