"""Adds the ligands' charges and fitted torsions to a force field."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from openff.toolkit import ForceField
from openff.units import unit

from openff_ml.bespoke.fitting import Verdict, Verdicts
from openff_ml.bespoke.ligands import Ligand
from openff_ml.forcefields import credit
from openff_ml.smirks import charge_patterns, tagged_matches, whole_molecule_smirks

_KCAL = unit.kilocalorie / unit.mole


def add_ligands(force_field: ForceField, ligands: Sequence[Ligand], verdicts: Verdicts) -> None:
    """Adds parameters in place. Duplicates and stereoisomers of a ligand share theirs."""
    credit(force_field, "bespoke terms")
    charges: dict[str, dict[str, Any]] = {}
    torsions: dict[str, dict[str, Any]] = {}
    pairs = zip(ligands, verdicts, strict=True)
    distinct = {whole_molecule_smirks(pair[0].molecule, ()): pair for pair in pairs}
    for ligand, own in distinct.values():
        charges |= _charges(ligand)
        torsions |= _torsions(ligand, own)
    library = force_field.get_parameter_handler("LibraryCharges", {"version": "0.3"})
    _extend(library, library.LibraryChargeType, "q", charges)
    propers = force_field["ProperTorsions"]
    _extend(propers, propers.ProperTorsionType, "t", torsions)


def _extend(section: Any, kind: type, prefix: str, fields: Mapping[str, dict[str, Any]]) -> None:
    # A base that this program made may hold the same patterns, and a file may not repeat one.
    for parameter in [p for p in section.parameters if p.smirks in fields]:
        section.parameters.remove(parameter)
    # Unlike add_parameter, this does not search the whole section each time.
    for smirks, values in fields.items():
        name = f"{prefix}-bespoke-{zlib.crc32(smirks.encode()):08x}"
        section.parameters.append(kind(smirks=smirks, id=name, **values))


def _charges(ligand: Ligand) -> dict[str, dict[str, Any]]:
    if ligand.charges is None:
        return {}
    charges = [q * unit.elementary_charge for q in ligand.charges.tolist()]
    patterns = charge_patterns(ligand.molecule)
    return {smirks: {"charge": [charges[i] for i in atoms]} for smirks, atoms in patterns.items()}


def _torsions(
    ligand: Ligand, verdicts: Mapping[tuple[int, int], Verdict]
) -> dict[str, dict[str, Any]]:
    fields = {}
    covered: set[tuple[int, ...]] = set()
    for bond, rotor in ligand.rotors.items():
        if not (terms := verdicts[bond].terms):
            continue
        for quartet, counterpart in rotor.quartets.items():
            if quartet in covered:
                continue
            smirks = whole_molecule_smirks(ligand.molecule, quartet)
            for match in tagged_matches(ligand.molecule, smirks):
                covered.update((match, match[::-1]))
            k, periodicity, phase = np.transpose(terms[counterpart])
            fields[smirks] = {
                "k": [round(value, 6) * _KCAL for value in k.tolist()],
                "periodicity": periodicity.astype(int).tolist(),
                "phase": [round(value, 6) * unit.degree for value in np.degrees(phase).tolist()],
                "idivf": [1.0] * len(k),
            }
    return fields
