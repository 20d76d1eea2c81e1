"""Adds the ligands' charges and fitted torsions to a force field."""

from collections.abc import Mapping, Sequence

import numpy as np
from openff.toolkit import ForceField
from openff.units import unit
from rdkit import Chem

from openff_ml.bespoke.ligands import Ligand
from openff_ml.bespoke.rotors import Rotor
from openff_ml.bespoke.smirks import charge_groups, whole_molecule_smirks
from openff_ml.storage import Arrays

_KCAL = unit.kilocalorie / unit.mole


def add_ligands(
    force_field: ForceField, ligands: Sequence[Ligand], fits: Mapping[str, Arrays]
) -> None:
    """Adds parameters in place. Duplicates and stereoisomers of a ligand share theirs.

    Args:
        force_field: The force field to extend.
        ligands: The ligands.
        fits: The result of `FitTorsions` for each `Rotor.graph`.
    """
    seen = set()
    for ligand in ligands:
        graph = Chem.MolToSmiles(ligand.molecule, isomericSmiles=False)
        if graph not in seen:
            seen.add(graph)
            _add_charges(force_field, ligand)
            _add_torsions(force_field, ligand, fits)


def _add_charges(force_field: ForceField, ligand: Ligand) -> None:
    if ligand.charges is None:
        return
    section = force_field.get_parameter_handler("LibraryCharges", {"version": "0.3"})
    for atoms in charge_groups(ligand.molecule):
        section.add_parameter(
            {
                "smirks": whole_molecule_smirks(ligand.molecule, atoms),
                "id": f"q-bespoke-{len(section.parameters) + 1}",
                "charge": [
                    round(float(q), 10) * unit.elementary_charge for q in ligand.charges[atoms]
                ],
            }
        )


def _add_torsions(force_field: ForceField, ligand: Ligand, fits: Mapping[str, Arrays]) -> None:
    section, molecule = force_field["ProperTorsions"], ligand.molecule
    skeleton = Chem.Mol(molecule)
    Chem.RemoveStereochemistry(skeleton)
    covered: set[tuple[int, ...]] = set()
    for rotor in ligand.bonds.values():
        if not isinstance(rotor, Rotor) or fits[rotor.graph]["status"] != "fitted":
            continue
        fit = fits[rotor.graph]
        for quartet, counterpart in rotor.quartets.items():
            if quartet in covered:
                continue
            smirks = whole_molecule_smirks(skeleton, quartet)
            for match in _matches(skeleton, smirks):
                covered.update((match, match[::-1]))
            k, periodicity, phase = fit["values"][:, (fit["atoms"] == counterpart).all(1)]
            parameter = section.ProperTorsionType(
                smirks=smirks,
                id=f"t-bespoke-{len(section.parameters) + 1}",
                k=[round(value, 6) * _KCAL for value in k.tolist()],
                periodicity=periodicity.astype(int).tolist(),
                phase=[round(value, 6) * unit.degree for value in np.degrees(phase).tolist()],
                idivf=[1.0] * len(k),
            )
            # A base that this program made may hold the same pattern already.
            if smirks in section.parameters:
                del section.parameters[smirks]
            section.add_parameter(parameter=parameter)


def _matches(molecule: Chem.Mol, smirks: str) -> list[tuple[int, ...]]:
    query = Chem.MolFromSmarts(smirks)
    tags = sorted((a.GetAtomMapNum(), a.GetIdx()) for a in query.GetAtoms() if a.GetAtomMapNum())
    matches = molecule.GetSubstructMatches(query, uniquify=False, maxMatches=100_000)
    return [tuple(match[index] for _, index in tags) for match in matches]
