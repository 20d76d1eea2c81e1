"""The gas-phase energy of one molecule under a SMIRNOFF force field, for many conformers."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from openff.toolkit import ForceField
from openff.units import unit
from rdkit import Chem

from openff_ani.geometry import Floats, Indices, angles, cartesian_axes, dihedrals, distances
from openff_ani.internals import chains
from openff_ani.molecules import atom_label, bond_indices
from openff_ml.errors import InputError
from openff_ml.smirks import match_parameters

_COULOMB = 332.06371329919216  # kcal/mol Å/e², as in OpenMM
_REQUIRED = ("Bonds", "Angles", "ProperTorsions", "vdW", "Electrostatics")
_OPTIONAL = ("ImproperTorsions", "Constraints", "LibraryCharges", "ChargeIncrementModel")
_HESSIAN_STEP = 1e-6  # Å

_Function = Callable[[Floats, Any], tuple[Floats, Floats]]  # to values and their derivatives

Cosine = tuple[float, int, float]
"""``k`` in kcal/mol, ``n`` and ``phase`` in radians."""

Labels = Mapping[str, Mapping[tuple[int, ...], Any]]
"""The parameter of each bond, angle, torsion and atom, by section."""


class Terms(NamedTuple):
    """``(n_terms, k)`` atoms, and one row of ``values`` for each of the form's parameters."""

    atoms: Indices
    values: Floats


@dataclass(frozen=True)
class MMSystem:
    """A molecule's terms, in kcal/mol, Å and radians. Constrained bonds count as flexible.

    Attributes:
        bonds: ``k`` and ``length`` of ``k (r - length)² / 2``.
        angles: ``k`` and ``angle`` of the same form.
        torsions: ``k``, ``n`` and ``phase`` of ``k (1 + cos(n θ - phase))``, impropers included.
        pairs: ``a``, ``b`` and ``c`` of ``a / r¹² - b / r⁶ + c / r``.
    """

    bonds: Terms
    angles: Terms
    torsions: Terms
    pairs: Terms

    def evaluate(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Returns the energies and forces of ``(n_conformers, n_atoms, 3)`` coordinates."""
        n, n_atoms, _ = coordinates.shape
        energies, forces = np.zeros(n), np.zeros(coordinates.size)
        starts = 3 * n_atoms * np.arange(n) + np.arange(3)[:, None, None]
        for terms, measure, form in self._kinds():
            values, slopes = measure(coordinates, terms.atoms)
            energy, derivative = form(values, terms.values)
            energies += energy.sum(1)
            # This is the order in which the slopes lie in memory.
            pulls = slopes.transpose(2, 3, 1, 0) * derivative.T
            places = starts + 3 * terms.atoms.T[:, None, :, None]
            forces -= np.bincount(places.ravel(), pulls.ravel(), len(forces))
        return energies, forces.reshape(coordinates.shape)

    def hessian(self, positions: Floats) -> Floats:
        """Returns the ``(3 n_atoms, 3 n_atoms)`` second derivatives at one conformer.

        Every term gets its own copy of its atoms, so a dozen finite differences serve them all.
        """
        size, result = positions.size, np.zeros(positions.size**2)
        for terms, measure, form in self._kinds():
            axes = cartesian_axes(terms.atoms)
            copies = np.arange(terms.atoms.size).reshape(terms.atoms.shape)
            n = axes.shape[1]
            nudged = positions.ravel()[axes] + _HESSIAN_STEP * np.eye(n + 1, n)[:, None]
            values, slopes = measure(nudged.reshape(n + 1, -1, 3), copies)
            pulls = slopes.reshape(nudged.shape) * form(values, terms.values)[1][:, :, None]
            cells = size * axes.T[:, :, None] + axes
            result += np.bincount(cells.ravel(), (pulls[:-1] - pulls[-1]).ravel(), size**2)
        square = result.reshape(size, size)
        return (square + square.T) / (2 * _HESSIAN_STEP)

    def by_parameters(
        self, coordinates: Floats
    ) -> Iterator[tuple[Floats, Floats, Indices, Floats]]:
        """Yields derivatives by the bonds' k and length, the angles' two, and the torsions' k.

        Yields:
            Those of each term's energy and of its slope, as ``(n_conformers, n_terms)``; the terms'
            atoms; and the derivatives of their distances or angles by those atoms' positions.
        """
        for terms, measure, form in self._kinds()[:-1]:
            (values, slopes), k = measure(coordinates, terms.atoms), terms.values[0]
            by_k = form(values, np.vstack([np.ones_like(k), terms.values[1:]]))
            yield *by_k, terms.atoms, slopes
            if form is _harmonic:
                yield -k * by_k[1], np.broadcast_to(-k, values.shape), terms.atoms, slopes

    def _kinds(self) -> list[tuple[Terms, _Function, _Function]]:
        return [
            (self.bonds, distances, _harmonic),
            (self.angles, angles, _harmonic),
            (self.torsions, dihedrals, _periodic),
            (self.pairs, distances, _nonbonded),
        ]


def check_supported(force_field: ForceField, name: str) -> None:
    """Raises `InputError` if a force field has terms that `MMSystem` would get wrong."""
    for fault in _faults(force_field):
        raise InputError(f"{name} cannot be the force field: {fault}")


def _faults(force_field: ForceField) -> Iterator[str]:
    sections = set(force_field.registered_parameter_handlers)
    if missing := set(_REQUIRED) - sections:
        yield f"it has no {', '.join(sorted(missing))} section."
    if extra := sections.difference(_REQUIRED, _OPTIONAL):
        yield f"its {', '.join(sorted(extra))} section is not supported."
    if "ChargeIncrementModel" in sections and force_field["ChargeIncrementModel"].parameters:
        yield "its charge increments are not supported."
    if "ImproperTorsions" in sections and force_field["ImproperTorsions"].default_idivf != "auto":
        yield "its impropers have a default_idivf other than auto, which is not supported."
    for bond in force_field["Bonds"].parameters:
        if bond.k is None or bond.length is None:
            yield f"its bond {bond.id} depends on bond order, which is not supported."
    for torsion in force_field["ProperTorsions"].parameters:
        if torsion.k is None or torsion.idivf is None:
            yield f"its torsion {torsion.id} has no explicit k and idivf."


def label(force_field: ForceField, molecule: Chem.Mol) -> Labels:
    """Finds and checks the parameters of a molecule that has explicit hydrogens."""
    check_labels(molecule, labels := match_parameters(force_field, molecule))
    return labels


def check_labels(molecule: Chem.Mol, labels: Labels) -> None:
    """Raises `InputError` if some atom, bond, angle or proper torsion has no parameter."""
    bonds = bond_indices(molecule)
    needed = (np.arange(molecule.GetNumAtoms())[:, None], bonds, *chains(bonds))
    for section, paths in zip(("vdW", "Bonds", "Angles", "ProperTorsions"), needed, strict=True):
        for path in paths.tolist():
            if min(tuple(path), tuple(path[::-1])) not in labels[section]:
                atoms = "-".join(atom_label(molecule, i) for i in path)
                raise InputError(f"the force field's {section} section does not cover {atoms}.")


def build_system(
    force_field: ForceField, molecule: Chem.Mol, labels: Labels, charges: Floats
) -> MMSystem:
    """Collects the terms of a molecule with given ``(n_atoms,)`` charges in e."""
    bonds = [
        (atoms, (_value(p.k, "kcal/mol/angstrom**2"), _value(p.length, "angstrom")))
        for atoms, p in labels["Bonds"].items()
    ]
    bends = [
        (atoms, (_value(p.k, "kcal/mol/radian**2"), _value(p.angle, "radian")))
        for atoms, p in labels["Angles"].items()
    ]
    torsions = [
        (
            atoms,
            (_value(p.k[k], "kcal/mol") / divisor, p.periodicity[k], _value(p.phase[k], "radian")),
        )
        for _, atoms, p, k, divisor in torsion_terms(labels)
    ]

    types = [labels["vdW"][(i,)] for i in range(len(charges))]
    sigmas = np.array([_value(p.sigma, "angstrom") for p in types])
    epsilons = np.array([_value(p.epsilon, "kcal/mol") for p in types])
    steps = Chem.GetDistanceMatrix(molecule)
    i, j = np.nonzero(np.triu(steps > 2))
    is_14 = steps[i, j] == 3
    depths = 4 * np.sqrt(epsilons[i] * epsilons[j]) * np.where(is_14, force_field["vdW"].scale14, 1)
    sixth = ((sigmas[i] + sigmas[j]) / 2) ** 6
    products = charges[i] * charges[j] * np.where(is_14, force_field["Electrostatics"].scale14, 1)
    pairs = Terms(
        np.stack([i, j], 1), np.stack([depths * sixth**2, depths * sixth, _COULOMB * products])
    )
    return MMSystem(
        make_terms(bonds, 2, 2), make_terms(bends, 3, 2), make_terms(torsions, 4, 3), pairs
    )


def torsion_terms(labels: Labels) -> Iterator[tuple[str, tuple[int, ...], Any, int, float]]:
    """Yields each cosine's section, atoms, parameter, place in that, and what divides its k."""
    for atoms, p in labels["ProperTorsions"].items():
        for k, divisor in enumerate(p.idivf or [1] * len(p.k)):
            yield "ProperTorsions", atoms, p, k, divisor
    for (a, centre, b, c), p in labels["ImproperTorsions"].items():
        # SMIRNOFF shares an improper among the three cyclic orders of its outer atoms.
        for outer in ((a, b, c), (b, c, a), (c, a, b)):
            for k, divisor in enumerate(p.idivf or [3] * len(p.k)):
                yield "ImproperTorsions", (centre, *outer), p, k, divisor


def make_terms(
    rows: Iterable[tuple[Iterable[int], Iterable[float]]], width: int, n_values: int
) -> Terms:
    """Makes `Terms` from the atoms and the values of each, of which there may be none."""
    rows = list(rows)
    atoms = np.array([atoms for atoms, _ in rows], dtype=np.intp).reshape(-1, width)
    return Terms(atoms, np.array([values for _, values in rows]).reshape(-1, n_values).T)


def _value(quantity: Any, units: str) -> float:
    return float(quantity.magnitude * _factor(quantity.units, units))


@functools.cache
def _factor(source: Any, target: str) -> float:
    # Converting each value with pint would take most of the time to build a system.
    return float(unit.Quantity(1.0, source).m_as(target))


def _harmonic(values: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    k, ideal = parameters
    return 0.5 * k * (values - ideal) ** 2, k * (values - ideal)


def _periodic(values: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    k, n, phase = parameters
    return k * (1 + np.cos(n * values - phase)), -k * n * np.sin(n * values - phase)


def _nonbonded(values: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    a, b, c = parameters
    inverse = 1 / values
    sixth = (inverse * inverse * inverse) ** 2
    repulsion, dispersion, coulomb = a * sixth**2, b * sixth, c * inverse
    return repulsion - dispersion + coulomb, (6 * dispersion - 12 * repulsion - coulomb) * inverse
