"""GraphSAGE and charge equilibration.

These functions use only operators that NumPy and torch share, so that one definition serves
inference, which need not wait for torch to import, and training.
"""

from collections.abc import Callable, Mapping
from typing import Any

Array = Any  # all NumPy arrays, or all torch tensors


def predict_parameters(
    weights: Mapping[str, Array], atoms: Array, neighbour_mean: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Returns each atom's electronegativity and hardness.

    Args:
        weights: ``sage.K.self``, ``sage.K.neighbours`` and ``sage.K.bias`` for each convolution,
            then ``readout.K.weight`` and ``readout.K.bias`` for each dense layer.
        atoms: ``(n_atoms, n_features)``.
        neighbour_mean: A function that averages features over bonded atoms.
    """

    def dense(k: int, inputs: Array) -> Array:
        return inputs @ weights[f"readout.{k}.weight"] + weights[f"readout.{k}.bias"]

    hidden = atoms
    for k in range(count_convolutions(weights)):
        update = _relu(convolve(weights, k, hidden, neighbour_mean))
        # Adding to the input lets a deep stack keep each atom's own identity.
        hidden = hidden + update if k else update
    last = sum(name.endswith(".weight") for name in weights) - 1
    for k in range(last):
        hidden = _relu(dense(k, hidden))
    outputs = dense(last, hidden)
    return outputs[:, 0], 1 + outputs[:, 1] ** 2


def count_convolutions(weights: Mapping[str, Array]) -> int:
    """Returns the number of GraphSAGE layers."""
    return sum(name.endswith(".self") for name in weights)


def convolve(
    weights: Mapping[str, Array], k: int, inputs: Array, neighbour_mean: Callable[[Array], Array]
) -> Array:
    """Applies GraphSAGE layer ``k``, which is DGL's ``SAGEConv`` with the mean aggregator."""
    outputs = neighbour_mean(inputs) @ weights[f"sage.{k}.neighbours"]
    outputs += inputs @ weights[f"sage.{k}.self"]
    outputs += weights[f"sage.{k}.bias"]
    return outputs


def _relu(values: Array) -> Array:
    # torch has clip too, but its derivative is several times slower.
    return values.relu() if hasattr(values, "relu") else values.clip(min=0)


def equilibrate(
    electronegativity: Array,
    hardness: Array,
    formal_charges: Array,
    fragment_sum: Callable[[Array], Array],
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
