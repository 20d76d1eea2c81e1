"""Refuses chemistry that a model has not been trained on.

A model knows a list of motifs. In these an atom is written as its element, its number of
neighbours and the sign of its mean formal charge, as in ``N4+``:

- ``C3~O1-`` is a bond;
- ``S4+(C,N,O,O)`` is an atom with the elements of its neighbours. Saturated carbon has none of
  these, since its bonds are nearly independent and a molecule such as CCl4 is one of a kind;
- ``S2@`` is an atom in a ring of three or four.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.features import COLUMN_OF, ELEMENTS, Features
from openff_gnncharges.graph import Graph

SMALL_FRAGMENT = 10  # atoms

_TABLE = Chem.GetPeriodicTable()
_SYMBOLS = {number: _TABLE.GetElementSymbol(number) for number in ELEMENTS}
_REMEDY = "Supply this molecule's charges yourself, for example as LibraryCharges."
_KINDS = 4096  # a motif's code is its atom's kind, plus this times what surrounds that atom
_NEIGHBOURHOODS = 8 ** len(ELEMENTS)


@dataclass(frozen=True)
class Domain:
    """What a model accepts.

    Attributes:
        motifs: The motifs that it has learned.
        molecules: The `signature` of small molecules, such as PF6-, that are the only examples of
            their motifs. They are accepted whole.
    """

    motifs: frozenset[str]
    molecules: frozenset[str]

    def check(self, graph: Graph, features: Features, method: str) -> None:
        """Raises `UnsupportedMoleculeError` for the first atom with an unknown motif."""
        atoms, codes = find_motifs(features)
        unknown = [code for code in set(codes.tolist()) if motif_name(code) not in self.motifs]
        if not unknown:
            return
        fragments, is_unknown = features.fragments[atoms], np.isin(codes, unknown)
        for fragment in np.unique(fragments[is_unknown]):
            inside = fragments == fragment
            if signature(codes[inside]) not in self.molecules:
                k = np.argmax(inside & is_unknown)
                bonded = ", ".join(map(graph.describe, graph.neighbours[atoms[k]]))
                raise UnsupportedMoleculeError(
                    f"{graph.describe(atoms[k])}, bonded to {bonded}, is chemistry that {method} "
                    f"has not learned (the motif {motif_name(int(codes[k]))}). {_REMEDY}"
                )


def check_atoms(graph: Graph, method: str) -> None:
    """Raises `UnsupportedMoleculeError` for an unknown element or a radical.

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


def find_motifs(features: Features) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Returns the atom and the code of every motif. A bond is listed at both of its atoms."""
    n = len(features.numbers)
    ends, others = features.bonds.ravel(), features.bonds[:, ::-1].ravel()
    degrees = np.bincount(ends, minlength=n)
    signs = np.sign(features.formal_charges).astype(np.int64)
    kinds = (COLUMN_OF[features.numbers] * 64 + degrees.clip(max=63)) * 3 + signs + 1
    around = np.bincount(ends, 8.0 ** COLUMN_OF[features.numbers[others]], n).astype(np.int64)
    is_saturated = (features.numbers == 6) & (degrees == 4)
    centres = np.flatnonzero((degrees > 1) & ~is_saturated)
    strained = np.flatnonzero(features.in_strained_ring)
    atoms = np.concatenate([centres, ends, strained])
    settings = [around[centres], _NEIGHBOURHOODS + kinds[others], np.zeros_like(strained)]
    return atoms, kinds[atoms] + _KINDS * np.concatenate(settings)


@functools.cache
def motif_name(code: int) -> str:
    """Spells out a code of `find_motifs`."""
    setting, kind = divmod(code, _KINDS)
    if setting >= _NEIGHBOURHOODS:
        return "~".join(sorted(map(_kind_name, (kind, (setting - _NEIGHBOURHOODS) % _KINDS))))
    counts = [setting // 8**column % 8 for column in range(len(ELEMENTS))]
    symbols = np.repeat(list(_SYMBOLS.values()), counts)
    return f"{_kind_name(kind)}({','.join(symbols)})" if setting else f"{_kind_name(kind)}@"


def signature(codes: NDArray[np.int64]) -> str:
    """Identifies a small molecule by all of its motifs, and how often it has each."""
    names, counts = np.unique([motif_name(code) for code in codes.tolist()], return_counts=True)
    return "/".join(f"{count}x{name}" for name, count in zip(names, counts, strict=True))


def _kind_name(kind: int) -> str:
    column, degree = divmod(kind // 3, 64)
    return f"{_SYMBOLS[ELEMENTS[column]]}{degree}{('-', '', '+')[kind % 3]}"
