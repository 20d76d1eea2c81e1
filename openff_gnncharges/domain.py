"""Refuses chemistry that a model has not been trained on."""

from rdkit import Chem

from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.features import ELEMENTS
from openff_gnncharges.graph import Graph

_TABLE = Chem.GetPeriodicTable()
_SYMBOLS = {number: _TABLE.GetElementSymbol(number) for number in ELEMENTS}
_REMEDY = "Supply this molecule's charges yourself, for example as LibraryCharges."


def bond_types(graph: Graph) -> dict[str, tuple[int, int]]:
    """Maps each kind of bond, such as ``C3-O1`` (elements and connectivities), to one example."""
    kinds = [
        f"{_SYMBOLS.get(z)}{len(n)}" for z, n in zip(graph.numbers, graph.neighbours, strict=True)
    ]
    examples = {(kinds[i], kinds[j]): (i, j) for i, j, _ in reversed(graph.bonds)}
    return {"-".join(sorted(pair)): atoms for pair, atoms in examples.items()}


def check_domain(graph: Graph, known_bond_types: frozenset[str], method: str) -> None:
    """Raises `UnsupportedMoleculeError` for an unknown element or kind of bond, or a radical.

    Atoms without bonds always pass, as they just keep their formal charge.
    """
    if not graph.numbers:
        raise UnsupportedMoleculeError("it has no atoms.")
    for atom, (number, valence) in enumerate(zip(graph.numbers, graph.valences, strict=True)):
        if not graph.neighbours[atom] and number:
            continue
        if number not in _SYMBOLS:
            element = f"{_TABLE.GetElementName(number).lower()} ({_TABLE.GetElementSymbol(number)})"
            raise UnsupportedMoleculeError(
                f"atom {atom + 1} is {element if number else 'a dummy atom'}, which {method} does "
                f"not cover. It covers {' '.join(_SYMBOLS.values())}, and single ions. {_REMEDY}"
            )
        if (number - graph.formal_charges[atom] + valence) % 2:
            raise UnsupportedMoleculeError(
                f"{graph.describe(atom)} is a radical, which {method} does not cover. Check its "
                "hydrogens and formal charge."
            )
    for kind, (i, j) in bond_types(graph).items():
        if kind not in known_bond_types:
            raise UnsupportedMoleculeError(
                f"{method} was not trained on bonds like that from {graph.describe(i)}, with "
                f"{len(graph.neighbours[i])} neighbours, to {graph.describe(j)}, with "
                f"{len(graph.neighbours[j])}. {_REMEDY}"
            )
