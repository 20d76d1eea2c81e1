"""How far a force field is from one scan or geometry, and how that changes with its parameters.

MM geometries relax as the parameters move. A relaxed energy's derivative is the plain one, as the
geometry is at a minimum. A geometry's derivative comes from the Hessian there.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from openff.toolkit import ForceField
from rdkit import Chem

from openff_ani.geometry import Floats, Indices, angles, dihedrals, distances, wrap
from openff_ani.minimise import minimise
from openff_ani.molecules import atomic_numbers, bond_indices
from openff_ml import mm
from openff_ml.forcefields import cover_with_charges
from openff_ml.refit.parameters import Key
from openff_ml.relaxation import profile_weights, scan_tethers

MEASURES = ("profile", "bonds", "angles", "dihedrals", "positions")

# kcal/mol/Å². This keeps a geometry in its basin, and its free rotors from ruling the derivatives.
_GEOMETRY_TETHER = 0.5
_LINEAR = np.radians(160)


class Residuals(NamedTuple):
    """Errors of one of `MEASURES`, scaled so that their norm is the RMSE, and their derivatives."""

    measure: str
    values: Floats
    jacobian: Floats


@dataclass(frozen=True)
class Target:
    """A scan, or one geometry, with the terms of its molecule.

    Attributes:
        system: The terms at the starting parameters.
        columns: For the bonds' k and length, the angles' k and angle, and the torsions' k in turn,
            the position in the vector of the parameter that gives each.
        factors: What each of those parameters is multiplied by.
        numbers: The atoms' elements.
        bonds: The bonded atoms.
        dihedral: The atoms that a scan held, or none.
        coordinates: ``(n_points, n_atoms, 3)`` of the reference in Å.
        energies: ``(n_points,)`` of the reference in kcal/mol.
    """

    system: mm.MMSystem
    columns: Indices
    factors: Floats
    numbers: Indices
    bonds: Indices
    dihedral: tuple[int, ...]
    coordinates: Floats
    energies: Floats

    @property
    def linear_torsions(self) -> Indices:
        """The parameters of torsions through a linear group, whose angle is undefined."""
        atoms = self.system.torsions.atoms
        return self.columns[len(self.columns) - len(atoms) :][~_is_bent(self.coordinates, atoms)]

    def at(self, values: Floats) -> mm.MMSystem:
        """Returns the terms for other parameters."""
        bonds, bends, torsions = self.system.bonds, self.system.angles, self.system.torsions
        cuts = np.cumsum([bonds.values.size, bends.values.size])
        new = np.split(self.factors * values[self.columns], cuts)
        return dataclasses.replace(
            self.system,
            bonds=bonds._replace(values=new[0].reshape(2, -1)),
            angles=bends._replace(values=new[1].reshape(2, -1)),
            torsions=torsions._replace(values=np.vstack([new[2], torsions.values[1:]])),
        )

    def compare(
        self, values: Floats, guess: Floats, tolerance: float
    ) -> tuple[list[Residuals], Floats]:
        """Relaxes from a guess, and returns the errors and the new coordinates.

        Derivatives are by the distinct `columns`, in rising order.
        """
        system = self.at(values)
        tethers = (
            scan_tethers(self.numbers, self.dihedral)
            if self.dihedral
            else np.full(len(self.numbers), _GEOMETRY_TETHER)
        )
        x, energies, _ = minimise(
            system.evaluate,
            self.coordinates,
            self.bonds,
            tethers=tethers,
            start=guess,
            tolerance=tolerance,
        )
        # The chain rule, from the values of the terms to the parameters that they share.
        distinct, places = np.unique(self.columns, return_inverse=True)
        chain = np.zeros((len(places), len(distinct)))
        chain[np.arange(len(places)), places] = self.factors
        if not self.dihedral:
            return self._geometry(system, x, chain), x
        energies = energies + 0.5 * ((x - self.coordinates) ** 2).sum(2) @ tethers
        slopes = np.hstack([by_energy for by_energy, _, _, _ in system.by_parameters(x)]) @ chain
        table = np.column_stack([energies - self.energies, slopes])
        shares = profile_weights(self.energies) / profile_weights(self.energies).sum()
        table = (table - shares @ table) * np.sqrt(shares)[:, None]
        return [Residuals("profile", table[:, 0], table[:, 1:])], x

    def _geometry(self, system: mm.MMSystem, x: Floats, chain: Floats) -> list[Residuals]:
        size = x.size
        hessian = system.hessian(x[0]) + _GEOMETRY_TETHER * np.eye(size)
        pushes = [
            by_slope.T * _spread(atoms, slopes[0], size)
            for _, by_slope, atoms, slopes in system.by_parameters(x)
        ]
        moves = -np.linalg.solve(hessian, np.vstack(pushes).T @ chain)

        # Unlike dihedrals, these count a turn by how much of the molecule it moves.
        is_heavy = np.repeat(self.numbers > 1, 3)
        shifts, scale = (x - self.coordinates).ravel(), max(is_heavy.sum() / 3, 1) ** -0.5
        result = [Residuals("positions", scale * shifts[is_heavy], scale * moves[is_heavy])]
        for name, measure, terms in (
            ("bonds", distances, system.bonds),
            ("angles", angles, system.angles),
            ("dihedrals", dihedrals, system.torsions),
        ):
            atoms = np.unique(terms.atoms[_is_bent(self.coordinates, terms.atoms)], axis=0)
            if len(atoms):
                (found,), (slopes,) = measure(x, atoms)
                errors = wrap(found - measure(self.coordinates, atoms)[0][0])
                jacobian, scale = _spread(atoms, slopes, size) @ moves, len(atoms) ** -0.5
                result.append(Residuals(name, scale * errors, scale * jacobian))
        return result


def _spread(atoms: Indices, slopes: Floats, size: int) -> Floats:
    """Returns the derivatives of some internal coordinates by all Cartesian ones."""
    result = np.zeros((len(atoms), size // 3, 3))
    result[np.arange(len(atoms))[:, None], atoms] = slopes
    return result.reshape(len(atoms), size)


def _is_bent(coordinates: Floats, paths: Indices) -> np.typing.NDArray[np.bool_]:
    """Says which paths have no three atoms on a line, where nothing has a derivative."""
    bends = [angles(coordinates[:1], paths[:, k : k + 3])[0][0] for k in range(paths.shape[1] - 2)]
    return np.asarray(np.max([np.zeros(len(paths)), *bends], axis=0) < _LINEAR)


def valence_keys(force_field: ForceField) -> list[Key]:
    """Lists every number of the valence sections that a `Target` can depend on."""
    keys = [
        Key(section, p.smirks, name)
        for section, ideal in (("Bonds", "length"), ("Angles", "angle"))
        for p in force_field[section].parameters
        for name in ("k", ideal)
    ]
    for section in ("ProperTorsions", "ImproperTorsions"):
        if section in force_field.registered_parameter_handlers:
            parameters = force_field[section].parameters
            keys += [Key(section, p.smirks, "k", k) for p in parameters for k in range(len(p.k))]
    return list(dict.fromkeys(keys))


def make_target(
    force_field: ForceField,
    index: dict[Key, int],
    molecule: Chem.Mol,
    method: str,
    reference: tuple[tuple[int, ...], Floats, Floats],
) -> Target:
    """Labels and charges a molecule. The reference is the last three fields of a `Target`."""
    labels, charges = cover_with_charges(force_field, molecule, method)
    keys = [
        Key(section, p.smirks, name)
        for section, ideal in (("Bonds", "length"), ("Angles", "angle"))
        for name in ("k", ideal)
        for p in labels[section].values()
    ]
    factors = [1.0] * len(keys)
    for section, _, parameter, term, divisor in mm.torsion_terms(labels):
        keys.append(Key(section, parameter.smirks, "k", term))
        factors.append(1 / divisor)
    return Target(
        mm.build_system(force_field, molecule, labels, charges),
        np.array([index[key] for key in keys], dtype=np.intp),
        np.array(factors),
        atomic_numbers(molecule),
        bond_indices(molecule),
        *reference,
    )
