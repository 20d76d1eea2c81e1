"""Formal charges averaged over resonance forms, whichever form was drawn.

As in Gilson's scheme (J. Chem. Inf. Comput. Sci. 2003, 43, 1982), only the forms of lowest
energy count, and Kekulé structures that place charges alike count once. Each conjugated
subgraph is treated alone, so the work grows with the sum of their forms and not the product.
"""

import functools
import itertools

from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.graph import Graph

_VALENCE = {6: 4, 7: 3, 8: 2, 15: 3, 16: 2}
# Gilson gives 5 to a charged N, O or S. The dearer charges are ones that his rules never move;
# ranking them lets any drawing lead back to the best forms.
_CHARGE_ENERGY = {
    6: {-1: 9, 1: 9},
    7: {-1: 5, 1: 5},
    8: {-1: 5, 1: 7},
    15: {-1: 7, 1: 5},
    16: {-1: 5, 1: 7, 2: 14},
}
_CHEAPEST = 5
_DEAREST_PAIR = 16  # of opposite charges, which replaces a bond beyond the octet
_MOST_PARTIAL_FORMS = 200_000

_Form = tuple[tuple[int, int], ...]  # the position and charge of each charged atom
_Demand = tuple[int, ...]  # the later atoms that earlier ones have opened pi bonds to


def average_formal_charges(graph: Graph) -> list[float]:
    """Returns each atom's mean formal charge, in e. The total is that of the drawing.

    Double bonds to four-coordinate atoms count as charge-separated, as in S(+2)(O-)2.
    """
    neighbours = graph.neighbours
    conjugated = {
        i for i, z in enumerate(graph.numbers) if z in _VALENCE and 0 < len(neighbours[i]) < 4
    }
    drawn = list(graph.formal_charges)
    for i, j, order in graph.bonds:
        if order > 1 and (i in conjugated) != (j in conjugated):
            inner, outer = (i, j) if i in conjugated else (j, i)
            drawn[inner] -= order - 1
            drawn[outer] += order - 1
    # An uncharged atom beyond its octet, as in N(=O)=O, has charged forms too.
    valences = graph.valences
    unsettled = {i for i in conjugated if drawn[i] or valences[i] != _VALENCE[graph.numbers[i]]}

    charges = [float(charge) for charge in drawn]
    for atoms in graph.components(conjugated) if unsettled else []:
        if unsettled.isdisjoint(atoms):
            continue
        position = {atom: k for k, atom in enumerate(atoms)}
        averages = _average(
            tuple((graph.numbers[i], len(neighbours[i])) for i in atoms),
            tuple(
                tuple(position[j] for j in neighbours[i] if position.get(j, -1) > position[i])
                for i in atoms
            ),
            sum(drawn[i] for i in atoms),
            sum(_drawn_energy(graph.numbers[i], drawn[i], valences[i]) for i in atoms),
        )
        if averages is None:
            raise UnsupportedMoleculeError(
                f"the conjugated system of {graph.describe(min(unsettled.intersection(atoms)))} "
                "has no closed-shell resonance form, or too many to list. Check its formal charges."
            )
        for atom, average in zip(atoms, averages, strict=True):
            charges[atom] = average
    return charges


def _drawn_energy(element: int, charge: int, valence: int) -> int:
    """Bounds what an atom as drawn adds to the energy of the best forms."""
    excess = valence - _VALENCE[element] - max(charge, 0)
    return _CHARGE_ENERGY[element].get(charge, 0) + _DEAREST_PAIR * max(excess, 0)


@functools.lru_cache(maxsize=4096)
def _average(
    atoms: tuple[tuple[int, int], ...], later: tuple[tuple[int, ...], ...], total: int, limit: int
) -> tuple[float, ...] | None:
    """Averages the best forms of one subgraph, or returns None if that cannot be done.

    Args:
        atoms: The element and the number of neighbours of each atom.
        later: For each atom, its neighbours that come after it.
        total: The charge of the subgraph.
        limit: An energy that the best forms do not exceed.
    """
    # Atoms are settled one by one. Partial forms with the same open bonds and the same charge
    # have the same completions, so only the cheapest of them need be kept.
    states: dict[tuple[_Demand, int], tuple[int, set[_Form]]] = {((), 0): (0, {()})}
    for k, (element, degree) in enumerate(atoms):
        grown: dict[tuple[_Demand, int], tuple[int, set[_Form]]] = {}
        for (demand, so_far), (energy, forms) in states.items():
            incoming = demand.count(k)
            for n_pi, charge, cost in _options(element, degree):
                if (
                    n_pi < incoming
                    or energy + cost + _CHEAPEST * abs(total - so_far - charge) > limit
                ):
                    continue
                extended = {(*form, (k, charge)) for form in forms} if charge else forms
                for opened in itertools.combinations_with_replacement(later[k], n_pi - incoming):
                    key = (tuple(sorted(demand[incoming:] + opened)), so_far + charge)
                    best = grown.get(key)
                    if best is None or energy + cost < best[0]:
                        grown[key] = (energy + cost, extended)
                    elif energy + cost == best[0]:
                        grown[key] = (best[0], best[1] | extended)
        states = grown
        if sum(len(forms) for _, forms in states.values()) > _MOST_PARTIAL_FORMS:
            return None
    if ((), total) not in states:
        return None
    _, forms = states[(), total]
    sums = [0] * len(atoms)
    for k, charge in itertools.chain.from_iterable(forms):
        sums[k] += charge
    return tuple(value / len(forms) for value in sums)


@functools.cache
def _options(element: int, degree: int) -> list[tuple[int, int, int]]:
    """Lists the number of pi bonds, the charge and the energy of each state of an atom."""
    options = []
    for charge, energy in {0: 0, **_CHARGE_ENERGY[element]}.items():
        # Carbon loses a bond with either charge; the others keep their octet.
        n_bonds = 4 - abs(charge) if element == 6 else _VALENCE[element] + charge
        if 0 <= n_bonds - degree <= 2:
            options.append((n_bonds - degree, charge, energy))
    return options
