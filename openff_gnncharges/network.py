"""GraphSAGE and charge equilibration.

These functions use only operators that NumPy and torch share, so that one definition serves
inference, which need not wait for torch to import, and training.
"""

from collections.abc import Mapping
from typing import Any

Array = Any  # all NumPy arrays and SciPy sparse matrices, or all torch tensors


def predict_parameters(
    weights: Mapping[str, Array], atoms: Array, neighbour_mean: Array
) -> tuple[Array, Array]:
    """Returns each atom's electronegativity and hardness.

    Args:
        weights: ``sage.K.self``, ``sage.K.neighbours`` and ``sage.K.bias`` for each convolution,
            then ``readout.K.weight`` and ``readout.K.bias`` for each dense layer.
        atoms: ``(n_atoms, n_features)``.
        neighbour_mean: The sparse matrix that averages over bonded atoms.
    """
    hidden, k = atoms, 0
    while f"sage.{k}.bias" in weights:
        own = hidden @ weights[f"sage.{k}.self"] + weights[f"sage.{k}.bias"]
        hidden = (own + (neighbour_mean @ hidden) @ weights[f"sage.{k}.neighbours"]).clip(min=0)
        k += 1
    k = 0
    while f"readout.{k + 1}.bias" in weights:
        hidden = (hidden @ weights[f"readout.{k}.weight"] + weights[f"readout.{k}.bias"]).clip(
            min=0
        )
        k += 1
    outputs = hidden @ weights[f"readout.{k}.weight"] + weights[f"readout.{k}.bias"]
    return outputs[:, 0], 1 + outputs[:, 1] ** 2


def equilibrate(
    electronegativity: Array, hardness: Array, formal_charges: Array, fragment_sum: Any
) -> tuple[Array, Array]:
    """Minimises the sum of ``e·d + h·d²/2``, where ``d`` is a charge less its formal charge.

    Args:
        electronegativity: ``(n_atoms,)``.
        hardness: ``(n_atoms,)``, positive.
        formal_charges: ``(n_atoms,)`` in e. Each fragment keeps its total.
        fragment_sum: A function that gives each atom the sum of some values over its fragment.

    Returns:
        The charges in e, and the part of each that its fragment's constraint supplied.
    """
    local, softness = -electronegativity / hardness, 1 / hardness
    shared = -softness * fragment_sum(local) / fragment_sum(softness)
    return formal_charges + local + shared, shared
