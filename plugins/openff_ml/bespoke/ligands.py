"""Turns an input record into a charged ligand, and decides what to scan."""

from dataclasses import dataclass

from openff.toolkit import ForceField
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ml.bespoke.rotors import NotScannedError, Rotor, find_rotors
from openff_ml.forcefields import cover
from openff_ml.readers import Record
from openff_ml.references import Reference

MAX_ATOMS = 500


@dataclass(frozen=True)
class Ligand:
    """A molecule that the force field will cover.

    Attributes:
        record: Where it came from.
        molecule: The molecule, with explicit hydrogens.
        charges: ``(n_atoms,)`` in e; None if the base force field lists them, as for water.
        bonds: For each bond that has torsions, its rotor or the reason that it has none.
    """

    record: Record
    molecule: Chem.Mol
    charges: Floats | None
    bonds: dict[tuple[int, int], Rotor | NotScannedError]

    @property
    def rotors(self) -> dict[tuple[int, int], Rotor]:
        """The bonds that are to be scanned."""
        return {bond: rotor for bond, rotor in self.bonds.items() if isinstance(rotor, Rotor)}


def prepare_ligand(
    record: Record, force_field: ForceField, charge_method: str, reference: Reference
) -> Ligand:
    """Reads and checks a record, raising `ValueError` with the cause if it cannot be used."""
    molecule = record.single_molecule(MAX_ATOMS)
    charges = cover(force_field, molecule, charge_method).charges
    return Ligand(record, molecule, charges, find_rotors(molecule, reference.is_general))
