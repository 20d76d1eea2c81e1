"""Fills a box by scattering molecules far apart and squeezing them together, so none can tangle."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from openff_ani.geometry import Floats
from openff_ani.molecules import starting_conformer
from openff_ani.units import ANGSTROM_PER_NM
from openff_ml.errors import InputError
from openff_ml.readers import Record, from_smiles
from openff_ml.simulation.engine import Frame, Simulation, SimulationError

WATER = "O"

Components = Sequence[tuple[str, int]]

# The shares of a liquid that van der Waals spheres fill: glycerol's is 0.7 and pentane's 0.5.
_TIGHT, _LOOSE, _BOILING = 0.68, 0.55, 0.25
_MARGIN = 1.05  # on the edge; the volume fluctuates, and OpenMM stops below twice the cutoff
_GAP = 0.25  # nm between scattered molecules
_SQUEEZE, _STEPS_A_SQUEEZE = 0.98, 25


def read_neutral(record: Record, max_atoms: int) -> Chem.Mol:
    """Returns a record's one neutral molecule, or raises `InputError`."""
    molecule = record.single_molecule(max_atoms)
    if charge := Chem.GetFormalCharge(molecule):
        raise InputError(
            f"its net charge is {charge:+d}. An ion's result depends on the box and on the "
            "convention for the potential, so only neutral molecules are simulated."
        )
    return molecule


@functools.cache
def shape(smiles: str) -> Floats:
    """Returns a centred, low-energy conformer in nm."""
    positions = starting_conformer(from_smiles(smiles)) / ANGSTROM_PER_NM
    return np.asarray(positions - positions.mean(0))


def shaped(smiles: str) -> Chem.Mol:
    """Returns the molecule with that conformer."""
    molecule = from_smiles(smiles)
    molecule.AddConformer(Chem.Conformer(molecule.GetNumAtoms()))
    molecule.GetConformer().SetPositions(ANGSTROM_PER_NM * shape(smiles))
    return molecule


@functools.cache
def _own_volume(smiles: str) -> float:
    return float(AllChem.ComputeMolVolume(shaped(smiles)) / ANGSTROM_PER_NM**3)


def smallest_edge(cutoff: float) -> float:
    """Returns the edge of the smallest box that is safe for a cutoff."""
    return 2 * cutoff * _MARGIN


def count_to_fill(edge: float, fractions: Sequence[tuple[str, float]]) -> int:
    """Returns how many molecules, of some SMILES and mole fractions, fill at least a box."""
    return math.ceil(edge**3 * _TIGHT / sum(x * _own_volume(smiles) for smiles, x in fractions))


def liquid_edge(components: Components, filled: float = 0.62) -> float:
    """Returns the edge of a box of which some molecules fill a share; by default a typical one."""
    return float(np.cbrt(sum(n * _own_volume(smiles) for smiles, n in components) / filled))


def scatter(components: Components, rng: np.random.Generator) -> tuple[Floats, float]:
    """Returns the atoms' positions and the box, with the molecules at random lattice sites."""
    shapes = [shape(smiles) for smiles, count in components for _ in range(count)]
    spacing = _GAP + max(pdist(shape(smiles)).max(initial=0.1) for smiles, _ in components)
    n = math.ceil(np.cbrt(len(shapes)))
    sites = spacing * rng.permutation(list(np.ndindex(n, n, n)))[: len(shapes)]
    turns = Rotation.random(len(shapes), rng).as_matrix()
    placed = [x @ turn + site for x, turn, site in zip(shapes, turns, sites, strict=True)]
    return np.concatenate(placed), n * spacing


def condense(
    simulation: Simulation, atoms: Floats, edge: float, components: Components, n_steps: int
) -> Frame:
    """Squeezes what `scatter` made to the density of a liquid, and equilibrates it.

    Raises:
        SimulationError: If it boils.
    """
    positions = np.zeros((simulation.context.getSystem().getNumParticles(), 3))
    positions[: len(atoms)] = atoms
    owners = np.zeros(len(positions), dtype=np.intp)
    for members in simulation.context.getMolecules():
        owners[list(members)] = min(members)
    frame = simulation.thermalise(Frame(positions, positions, edge))
    while frame.edge > liquid_edge(components, _LOOSE):
        moved = frame.positions + (_SQUEEZE - 1) * frame.positions[owners]
        # New velocities carry off the heat of compression.
        frame = simulation.thermalise(Frame(moved, frame.velocities, _SQUEEZE * frame.edge))
        frame = simulation.advance(frame, _STEPS_A_SQUEEZE)
    for _ in range(5):
        frame = simulation.advance(simulation.thermalise(frame), n_steps // 5)
    check_liquid(frame, components)
    return frame


def check_liquid(frame: Frame, components: Components) -> None:
    """Raises `SimulationError` if a box has boiled."""
    if frame.edge > liquid_edge(components, _BOILING):
        names = " and ".join(smiles for smiles, _ in components)
        raise SimulationError(f"{names} is not a liquid at this temperature and pressure.")
