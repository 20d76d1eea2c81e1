"""Bond charge corrections (BCCs), in the layout of OpenFF Recharge's ``BCCCollection``."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

from openff_gnncharges.aromaticity import find_matches, set_am1bcc_aromaticity
from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.graph import Graph

_AROMATICITY_MODELS = ("AM1BCC", "MDL")
_TAG = re.compile(r":\d+(?=\])")
_SKELETON_ONLY = re.compile(r"([\[\]X\d~$()*,;!&]|#(?=\d))*")


class Correction(NamedTuple):
    """Adds ``value`` e to atom 1 of a SMIRKS, and takes as much from atom 2."""

    smirks: str
    value: float


class _Pattern(NamedTuple):
    query: Chem.Mol
    ends: tuple[int, int]  # the atoms tagged 1 and 2
    bits: tuple[int, int]  # their places among the distinct atom patterns


class Corrections:
    """A list of corrections, of which the first that matches a bond applies to it.

    Matching hundreds of SMIRKS would be slow. But they are made of few distinct atom patterns, so
    those are matched instead, and the candidates for each pair of results are remembered.
    """

    def __init__(self, items: Iterable[Correction], aromaticity: str = "AM1BCC") -> None:
        if aromaticity not in _AROMATICITY_MODELS:
            raise ValueError(f"The aromaticity model must be AM1BCC or MDL, not {aromaticity!r}.")
        self.items, self.aromaticity = tuple(items), aromaticity
        self.values = np.array([item.value for item in self.items], dtype=np.float64)
        atoms: dict[str, int] = {}
        self._patterns = [_compile(item.smirks, atoms) for item in self.items]
        self._atoms = [Chem.MolFromSmarts(smarts) for smarts in atoms]
        self._needs_rings = not all(
            _SKELETON_ONLY.fullmatch(_TAG.sub("", item.smirks)) for item in self.items
        )
        self._candidates: dict[tuple[int, int, Any], list[tuple[int, bool, bool]]] = {}

    @classmethod
    def from_dict(cls, collection: Mapping[str, Any]) -> "Corrections":
        """Reads the fields of a ``BCCCollection``, as its JSON holds them."""
        model = collection.get("aromaticity_model", "AM1BCC")
        items = (Correction(p["smirks"], float(p["value"])) for p in collection["parameters"])
        return cls(items, getattr(model, "value", model))

    def to_dict(self) -> dict[str, Any]:
        """Undoes `from_dict`."""
        parameters = [item._asdict() for item in self.items]
        return {"aromaticity_model": self.aromaticity, "parameters": parameters}

    def charges(self, graph: Graph) -> NDArray[np.float64]:
        """Returns what the corrections add to each atom, ``(n_atoms,)`` in e. See `assign`."""
        chosen, signs = self.assign(graph)
        i, j, _ = np.array(graph.bonds, dtype=np.intp).reshape(-1, 3).T
        moved, n = self.values[chosen] * signs, len(graph.numbers)
        return np.asarray(np.bincount(i, moved, n) - np.bincount(j, moved, n), dtype=np.float64)

    def assign(self, graph: Graph) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Returns each bond's correction, and the sign with which its first atom gets it.

        The sign is zero where the pattern matches both ways round.

        Raises:
            UnsupportedMoleculeError: If some bond has no correction.
        """
        molecule = self._perceive(graph)
        masks = [0] * len(graph.numbers)
        for bit, query in enumerate(self._atoms):
            for (atom,) in find_matches(molecule, query):
                masks[atom] |= 1 << bit
        matched: dict[int, set[tuple[int, int]]] = {}
        chosen, signs = [], []
        for i, j, order in graph.bonds:
            kind: Any = order
            if self._needs_rings:
                bond = molecule.GetBondBetweenAtoms(i, j)
                kind = (bond.GetBondType(), bond.IsInRing())
            key = (masks[i], masks[j], kind)
            if key not in self._candidates:
                self._candidates[key] = self._shortlist(key, molecule.GetBondBetweenAtoms(i, j))
            for k, forward, backward in self._candidates[key]:
                query, (a, b), _ = self._patterns[k]
                if query.GetNumAtoms() > 2:
                    if k not in matched:
                        matched[k] = {(m[a], m[b]) for m in find_matches(molecule, query)}
                    forward, backward = (i, j) in matched[k], (j, i) in matched[k]
                if forward or backward:
                    chosen.append(k)
                    signs.append(forward - backward)
                    break
            else:
                raise UnsupportedMoleculeError(
                    f"no bond charge correction covers the bond from {graph.describe(i)} to "
                    f"{graph.describe(j)}."
                )
        return np.array(chosen, dtype=np.intp), np.array(signs, dtype=np.intp)

    def _perceive(self, graph: Graph) -> Chem.Mol:
        molecule = graph.to_rdkit()
        if self._needs_rings:
            Chem.GetSymmSSSR(molecule)
            if self.aromaticity == "MDL":
                Chem.SetAromaticity(molecule, Chem.AromaticityModel.AROMATICITY_MDL)
            else:
                set_am1bcc_aromaticity(molecule)
        return molecule

    def _shortlist(
        self, key: tuple[int, int, Any], bond: Chem.Bond
    ) -> list[tuple[int, bool, bool]]:
        """Lists the patterns whose tagged atoms and bond fit, forward or backward."""
        first, second, _ = key
        found = []
        for k, (query, ends, (a, b)) in enumerate(self._patterns):
            forward, backward = first >> a & second >> b & 1, second >> a & first >> b & 1
            if (forward or backward) and query.GetBondBetweenAtoms(*ends).Match(bond):
                found.append((k, bool(forward), bool(backward)))
        return found


def _compile(smirks: str, atoms: dict[str, int]) -> _Pattern:
    """Parses a SMIRKS, and adds its two tagged atoms to the numbered atom patterns."""
    query = Chem.MolFromSmarts(smirks)
    tags = {atom.GetAtomMapNum(): atom for atom in query.GetAtoms()} if query else {}
    if {1, 2} - set(tags) or not query.GetBondBetweenAtoms(tags[1].GetIdx(), tags[2].GetIdx()):
        raise ValueError(f"{smirks!r} is not a SMIRKS with two bonded atoms tagged 1 and 2.")
    a, b = (atoms.setdefault(_TAG.sub("", tags[n].GetSmarts()), len(atoms)) for n in (1, 2))
    return _Pattern(query, (tags[1].GetIdx(), tags[2].GetIdx()), (a, b))
