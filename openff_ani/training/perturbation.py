"""Moves conformers off their minima, a little for accuracy and a lot for stable dynamics."""

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from openff_ani.geometry import Floats, angles, dihedrals, distances
from openff_ani.internals import chains
from openff_ani.molecules import bond_indices
from openff_ani.training.sampling import find_rotors

# The paper's widths for bonds, angles and torsions, in Å and radians.
_LOCAL_WIDTHS = (0.05, np.radians(5), np.radians(10))
_SHARES = {
    "gentle": 0.6,
    "local": 0.2,
    "wide": 0.08,
    "stretch": 0.04,
    "bend": 0.04,
    "contact": 0.04,
}
_CLOSEST = 0.65  # Å; labels of closer atoms are not to be trusted


def perturb(molecule: Chem.Mol, conformers: Floats, rng: np.random.Generator) -> Floats:
    """Perturbs each ``(n_atoms, 3)`` conformer in one of six ways, and drops any that collapse.

    Most get only gentle Cartesian noise, because bond stretching would otherwise drown the
    torsional energy. The rest teach the walls that keep dynamics in bounds.
    """
    x, n = conformers.copy(), len(conformers)
    ways = rng.choice(list(_SHARES), n, p=list(_SHARES.values()))
    if (ways == "local").any():
        x[ways == "local"] = perturb_locally(molecule, x[ways == "local"], rng)
    for k in np.flatnonzero(ways == "stretch"):
        i, j = rng.choice(bond_indices(molecule))
        direction = (x[k, i] - x[k, j]) / np.linalg.norm(x[k, i] - x[k, j])
        x[k, [i, j]] += np.outer([0.5, -0.5], direction) * rng.uniform(-0.3, 0.8)
    centres = [atom for atom in molecule.GetAtoms() if atom.GetDegree() == 3]
    for k in np.flatnonzero(ways == "bend") if centres else ():
        centre = centres[rng.integers(len(centres))]
        a, b, c = (x[k, atom.GetIdx()] for atom in centre.GetNeighbors())
        normal = np.cross(b - a, c - a)
        x[k, centre.GetIdx()] += normal / np.linalg.norm(normal) * rng.uniform(-0.45, 0.45)
    for k in np.flatnonzero(ways == "contact"):
        x[k] = _clash(molecule, x[k], rng)
    gentle = np.exp(rng.uniform(np.log(0.003), np.log(0.04), n))
    widths = np.where(ways == "wide", rng.uniform(0.05, 0.14, n), gentle)
    x += widths[:, None, None] * rng.standard_normal(x.shape)
    i, j = np.triu_indices(x.shape[1], 1)
    return np.asarray(x[np.linalg.norm(x[:, i] - x[:, j], axis=2).min(1) > _CLOSEST])


def perturb_locally(molecule: Chem.Mol, conformers: Floats, rng: np.random.Generator) -> Floats:
    """Draws a change for each bond, angle and torsion, and moves atoms to realise them best.

    The torsions include those about double bonds, and differ enough to bend impropers too.
    """
    bonds, (n, n_atoms, _) = bond_indices(molecule), conformers.shape
    kinds = zip((distances, angles, dihedrals), (bonds, *chains(bonds)), _LOCAL_WIDTHS, strict=True)
    blocks = []
    for measure, atoms, width in kinds:
        block = np.zeros((n, len(atoms), n_atoms, 3))
        block[:, np.arange(len(atoms))[:, None], atoms] = measure(conformers, atoms)[1] / width
        blocks.append(block.reshape(n, len(atoms), 3 * n_atoms))
    # Nearly linear groups have torsions with huge derivatives. The ridge keeps steps short enough
    # for straight lines to follow arcs.
    jacobian = np.concatenate(blocks, 1).clip(-40, 40)
    wanted = rng.standard_normal((*jacobian.shape[:2], 1)) * rng.uniform(0.2, 1, (n, 1, 1))
    normal = jacobian.transpose(0, 2, 1) @ jacobian + 8 * np.eye(3 * n_atoms)
    steps = np.linalg.solve(normal, jacobian.transpose(0, 2, 1) @ wanted)
    return np.asarray(conformers + steps.reshape(conformers.shape))


def _clash(molecule: Chem.Mol, coordinates: Floats, rng: np.random.Generator) -> Floats:
    """Turns every rotor at random, with nothing to push atoms apart again."""
    molecule = Chem.Mol(molecule, True)
    molecule.AddConformer(Chem.Conformer(len(coordinates)))
    conformer = molecule.GetConformer()
    conformer.SetPositions(coordinates)
    for rotor in find_rotors(molecule):
        rdMolTransforms.SetDihedralDeg(conformer, *rotor, rng.uniform(-180, 180))
    return np.asarray(conformer.GetPositions())
