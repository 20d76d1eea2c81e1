"""Checks a solute and a solvent, and chooses their box, before anything is simulated."""

import zlib
from dataclasses import dataclass

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors
from scipy.spatial.distance import pdist

from openff_ani.molecules import embed
from openff_ani.units import ANGSTROM_PER_NM
from openff_ml.errors import InputError
from openff_ml.hydration.settings import LARGEST_BOX, HydrationSettings
from openff_ml.readers import canonical_smiles, from_smiles, is_undefined, smiles_record
from openff_ml.simulation.engine import Conditions
from openff_ml.simulation.packing import WATER, count_to_fill, read_neutral, shaped, smallest_edge

MAX_ATOMS = 150
_WATER_CUTOFF = 0.7  # nm; water has no structure beyond it, unlike a liquid of larger molecules
_PADDING = 0.9  # nm between the atoms of a solute and those of its image, at the closest
_FEWEST_MOLECULES = 50
_CENTRE = Chem.StereoType.Atom_Tetrahedral


@dataclass(frozen=True)
class Solvent:
    """A solvent's SMILES, and the conditions in it."""

    smiles: str
    conditions: Conditions

    @property
    def slowness(self) -> int:
        """How many times as long as in water the shortest trustworthy run is."""
        return 1 if self.smiles == WATER else 3


@dataclass(frozen=True)
class Plan:
    """A solute's SMILES, its solvent and the number of its molecules, and the seed of its jobs."""

    solute: str
    solvent: Solvent
    n_solvent: int
    seed: tuple[int, ...]


def solvent_smiles(name: str) -> str:
    """Returns the canonical SMILES of a solvent that can be used."""
    try:
        molecule = read_neutral(
            smiles_record(WATER if name.lower() == "water" else name), MAX_ATOMS
        )
    except InputError as error:
        raise InputError(f"The solvent must be water or one molecule's SMILES: {error}") from None
    return canonical_smiles(molecule)


def plan_solvent(settings: HydrationSettings, own_cutoff: float) -> Solvent:
    """Applies the defaults of the settings, given the force field's cutoff in nm."""
    smiles = solvent_smiles(settings.solvent)
    cutoff = settings.cutoff or (min(_WATER_CUTOFF, own_cutoff) if smiles == WATER else own_cutoff)
    if settings.box is not None and settings.box < smallest_edge(cutoff):
        raise InputError(
            f"A box of {settings.box:g} nm is too small for the cutoff of {cutoff:g} nm. "
            f"It needs at least {smallest_edge(cutoff):.2f} nm."
        )
    timestep = settings.timestep / 1000
    return Solvent(smiles, Conditions(settings.temperature, settings.pressure, timestep, cutoff))


def guessed_isomer(smiles: str) -> str | None:
    """Returns the isomer that is simulated, if a SMILES leaves more open than its mirror image."""
    molecule, bridgeheads = Chem.RemoveHs(from_smiles(smiles)), list[int]()
    rdMolDescriptors.CalcNumBridgeheadAtoms(molecule, bridgeheads)
    elements = [
        element
        for element in Chem.FindPotentialStereo(molecule)
        if element.type != _CENTRE or element.centeredOn not in bridgeheads  # those have no choice
    ]
    if not is_undefined(elements) or [element.type for element in elements] == [_CENTRE]:
        return None
    Chem.AssignStereochemistryFrom3D(molecule := shaped(smiles))
    return canonical_smiles(molecule)


def plan_solute(molecule: Chem.Mol, solvent: Solvent, settings: HydrationSettings) -> Plan:
    """Sizes a solute's box, or raises `ValueError` with the reason that it cannot be simulated."""
    smiles, cutoff = canonical_smiles(molecule), solvent.conditions.cutoff
    conformers = embed(from_smiles(smiles), 10, seed=1).GetConformers()
    length = max(pdist(c.GetPositions()).max(initial=0) for c in conformers) / ANGSTROM_PER_NM
    needed = max(length + max(_PADDING, cutoff), smallest_edge(cutoff))
    if needed > (edge := settings.box or min(needed, LARGEST_BOX)):
        raise InputError(
            f"it is {length:.2f} nm long, so a box of {edge:g} nm is too small to keep it from "
            f"its own image. It needs {needed:.2f} nm."
        )
    n_solvent = max(count_to_fill(edge, [(solvent.smiles, 1.0)]), _FEWEST_MOLECULES)
    return Plan(smiles, solvent, n_solvent, (settings.seed, zlib.crc32(smiles.encode())))
