"""Proposes narrower torsion types for a fit to choose from.

A new type starts as a copy of the one that it narrows, and follows it directly in the force field.
So it changes no energy until it is fitted, and takes no torsion from any other type.
"""

import collections
import copy
import zlib
from collections.abc import Collection, Iterable
from typing import Any

from openff.toolkit import ForceField
from rdkit import Chem

from openff_ml.geometries import Entry
from openff_ml.smirks import as_matched, match_parameters, tagged_matches

_SECTION = "ProperTorsions"
_FEWEST_SCANS = 6
_PERIODICITIES = (1, 2, 3, 4)

_Atoms = tuple[str, ...]  # the element and the number of neighbours of each, as SMARTS


def propose_types(
    force_field: ForceField, scans: Iterable[Entry]
) -> tuple[ForceField, dict[str, str]]:
    """Returns a copy with the types that enough scans turn, and the SMIRKS that each narrows.

    A type is narrowed first to bonds outside rings, and then to the kinds of its four atoms.
    """
    counts = collections.Counter(pair for scan in scans for pair in _turned(force_field, scan))
    narrowings: dict[str, dict[_Atoms, _Atoms]] = {}
    for (smirks, atoms), count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if count >= _FEWEST_SCANS:
            # One direction only, so that no two types can match the same torsion.
            narrowings.setdefault(smirks, {}).setdefault(min(atoms, atoms[::-1]), atoms)
    result, origins = copy.deepcopy(force_field), dict[str, str]()
    parameters = result[_SECTION].parameters
    taken = {parameter.smirks for parameter in parameters}
    for place, parent in reversed(list(enumerate(parameters))):
        acyclic = _narrow(parent.smirks, ())
        for atoms in reversed(narrowings.pop(parent.smirks, {}).values()):
            if (smirks := _narrow(parent.smirks, atoms)) not in taken:
                parameters.insert(place + 1, _copy_as(parent, smirks))
                origins[smirks] = acyclic if atoms and acyclic not in taken else parent.smirks
        taken.update(origins)
    return result, origins


def drop_types(force_field: ForceField, unwanted: Collection[str]) -> ForceField:
    """Removes the torsion types with some SMIRKS, in place."""
    parameters = force_field[_SECTION].parameters
    for place in reversed([k for k, p in enumerate(parameters) if p.smirks in unwanted]):
        del parameters[place]
    return force_field


def _turned(force_field: ForceField, scan: Entry) -> set[tuple[str, _Atoms]]:
    """Returns the types about a scan's bond, with their atoms and with none."""
    molecule, axis, found = as_matched(scan.molecule), set(scan.dihedral[1:3]), set()
    if molecule.GetBondBetweenAtoms(*axis).IsInRing():
        return set()
    kinds = [f"[#{atom.GetAtomicNum()}X{atom.GetDegree()}]" for atom in molecule.GetAtoms()]
    for quartet, parameter in match_parameters(force_field, scan.molecule)[_SECTION].items():
        if set(quartet[1:3]) == axis:
            matches = tagged_matches(molecule, parameter.smirks) & {quartet, quartet[::-1]}
            atoms = min(tuple(kinds[i] for i in match) for match in matches)
            found |= {(parameter.smirks, ()), (parameter.smirks, atoms)}
    return found


def _narrow(smirks: str, atoms: _Atoms) -> str:
    query = Chem.MolFromSmarts(smirks)
    tagged = {atom.GetAtomMapNum(): atom for atom in query.GetAtoms()}
    bond = query.GetBondBetweenAtoms(tagged[2].GetIdx(), tagged[3].GetIdx())
    bond.ExpandQuery(Chem.BondFromSmarts("!@"))
    for tag, kind in enumerate(atoms, 1):
        tagged[tag].ExpandQuery(Chem.AtomFromSmarts(kind))
    return str(Chem.MolToSmarts(query))


def _copy_as(parent: Any, smirks: str) -> Any:
    """Adds with no amplitude the periodicities that the parent lacks."""
    more = [n for n in _PERIODICITIES if n not in parent.periodicity]
    return type(parent)(
        smirks=smirks,
        id=f"{parent.id or 't'}-{zlib.crc32(smirks.encode()):08x}",
        periodicity=[*parent.periodicity, *more],
        phase=[*parent.phase, *(0 * parent.phase[0] for _ in more)],
        k=[*parent.k, *(0 * parent.k[0] for _ in more)],
        idivf=[*parent.idivf, *(parent.idivf[0] for _ in more)],
    )
