"""Systems where an ANI model gives some molecules' own energy, and a force field the rest."""

import copy
import itertools
import os
import re
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

import numpy as np
import openmm

from openff_ani.forces import as_openmm, create_force
from openff_ani.model import Model
from openff_ani.neutrality import check_charges

INTERPOLATION = "lambda_interpolate"  # as OpenMM-ML names it

_COULOMB = 138.93545764438198  # kJ nm/mol/e²
_MAX_ATOMS = 2000  # each pair of them becomes an exception
_BONDED = tuple(
    getattr(openmm, f"{name}Force")
    for name in (
        *("HarmonicBond", "HarmonicAngle", "PeriodicTorsion", "RBTorsion", "CMAPTorsion"),
        *("CustomBond", "CustomAngle", "CustomTorsion"),
    )
)
_PARTICLE = re.compile(r"[pab]\d")


def create_mixed_system(
    topology: Any,
    system: openmm.System,
    atoms: Iterable[int],
    model: Model | str | os.PathLike[str] = "ani8",
    *,
    interpolate: bool = False,
) -> openmm.System:
    """Returns a copy of a system in which the model gives the energy within some atoms.

    Their interactions with all other atoms stay the force field's. Their constraints are removed,
    so take steps of at most 1 fs.

    Args:
        topology: An OpenMM or OpenFF topology.
        system: Its system under a force field.
        atoms: The 0-based indices of whole neutral molecules.
        model: A model, or what `load` takes.
        interpolate: Whether to add the parameter ``lambda_interpolate``, which takes the energy
            within those atoms from the force field's at 0 to the model's at 1, the default.

    Raises:
        UnsupportedSystemError: As `create_force` does.
    """
    chosen, converted = sorted(int(i) for i in atoms), as_openmm(topology)
    n_real = sum(not system.isVirtualSite(i) for i in range(system.getNumParticles()))
    if converted.getNumAtoms() not in (n_real, system.getNumParticles()):
        raise ValueError("The topology and the system have different numbers of atoms.")
    if len(chosen) > _MAX_ATOMS:
        raise ValueError(f"A mixed system may give the model up to {_MAX_ATOMS:,} atoms.")
    learned = create_force(topology, model, chosen)
    if any(map(system.isVirtualSite, chosen)):
        raise ValueError(
            "The system's virtual sites must come after the atoms, or be in the topology."
        )
    is_periodic = system.usesPeriodicBoundaryConditions()
    learned.setUsesPeriodicBoundaryConditions(is_periodic)

    mixed, replaced = copy.deepcopy(system), []
    parents = _virtual_sites(mixed, set(chosen))
    inside = {*chosen, *parents}
    for k in reversed(range(mixed.getNumConstraints())):
        if inside.issuperset(mixed.getConstraintParameters(k)[:2]):
            mixed.removeConstraint(k)
    for k in reversed(range(mixed.getNumForces())):
        force = mixed.getForce(k)
        if isinstance(force, _BONDED):
            force.setUsesPeriodicBoundaryConditions(is_periodic)
            within, without = (_keep_terms(force, inside, keep) for keep in (True, False))
            replaced.append(within)
            mixed.removeForce(k)
            mixed.addForce(without)
        elif isinstance(force, openmm.NonbondedForce):
            charges = np.zeros(system.getNumParticles())
            for i in inside:
                charges[parents.get(i, i)] += force.getParticleParameters(i)[0]._value
            check_charges(converted, chosen, charges)
            replaced.append(_take_pairs(force, sorted(inside), interpolate))
        elif isinstance(force, openmm.CustomNonbondedForce):
            if interpolate:
                raise ValueError("A system with a CustomNonbondedForce cannot be interpolated.")
            known = {
                frozenset(force.getExclusionParticles(i)) for i in range(force.getNumExclusions())
            }
            for pair in itertools.combinations(sorted(inside), 2):
                if frozenset(pair) not in known:
                    force.addExclusion(*pair)
        elif type(force).__name__.startswith(("Amoeba", "Drude", "Hippo")):
            raise ValueError(f"A system with a {type(force).__name__} cannot be mixed.")
    mixed.addForce(_blend(learned, replaced) if interpolate else learned)
    return mixed


def _virtual_sites(system: openmm.System, atoms: set[int]) -> dict[int, int]:
    """Maps each site that belongs to some atoms to its first parent."""
    sites = filter(system.isVirtualSite, range(system.getNumParticles()))
    parents = {site: system.getVirtualSite(site).getParticle(0) for site in sites}
    return {site: parent for site, parent in parents.items() if parent in atoms}


def _keep_terms(force: openmm.Force, atoms: set[int], within: bool) -> openmm.Force:
    """Copies a bonded force with only its terms within some atoms, or with only the others."""
    # No force can drop a term, but all list theirs alike in XML.
    root = ElementTree.fromstring(openmm.XmlSerializer.serialize(force))
    for terms in (group for group in root if group.tag in ("Bonds", "Angles", "Torsions")):
        terms[:] = [
            term
            for term in terms
            if within == all(int(i) in atoms for key, i in term.items() if _PARTICLE.fullmatch(key))
        ]
    return openmm.XmlSerializer.deserialize(ElementTree.tostring(root, "unicode"))


def _take_pairs(force: openmm.NonbondedForce, atoms: list[int], exactly: bool) -> openmm.Force:
    """Excludes all pairs of some atoms, and returns a force with the energy that they had."""
    if exactly and (
        force.getNumParticleParameterOffsets() or force.getNumExceptionParameterOffsets()
    ):
        raise ValueError("A NonbondedForce with parameter offsets cannot be interpolated.")
    pairs = openmm.CustomBondForce(_pair_energy(force))
    for name in ("product", "sigma", "epsilon", "is_exception"):
        pairs.addPerBondParameter(name)
    pairs.setUsesPeriodicBoundaryConditions(force.usesPeriodicBoundaryConditions())
    force.setExceptionsUsePeriodicBoundaryConditions(force.usesPeriodicBoundaryConditions())

    inside, remaining = set(atoms), set(itertools.combinations(atoms, 2))
    for k in range(force.getNumExceptions()):
        i, j, *values = force.getExceptionParameters(k)
        if i in inside and j in inside:
            remaining.remove((min(i, j), max(i, j)))
            pairs.addBond(i, j, [*(value._value for value in values), 1])
            force.setExceptionParameters(k, i, j, 0, 1, 0)
    own = {i: [value._value for value in force.getParticleParameters(i)] for i in atoms}
    for i, j in sorted(remaining):
        (q1, sigma1, epsilon1), (q2, sigma2, epsilon2) = own[i], own[j]
        pairs.addBond(i, j, [q1 * q2, (sigma1 + sigma2) / 2, (epsilon1 * epsilon2) ** 0.5, 0])
        force.addException(i, j, 0, 1, 0)
    return pairs


def _pair_energy(force: openmm.NonbondedForce) -> str:
    """Writes out what excluding a pair takes from a force, for its way of handling the cutoff."""
    method, cutoff = force.getNonbondedMethod(), force.getCutoffDistance()._value
    coulomb, reach = "1/r", "1"
    if method in (force.CutoffNonPeriodic, force.CutoffPeriodic):
        dielectric = force.getReactionFieldDielectric()
        field = (dielectric - 1) / (2 * dielectric + 1) / cutoff**3
        coulomb = f"step({cutoff}-r) * (1/r + {field}*r^2 - {1 / cutoff + field * cutoff**2})"
    if method not in (force.NoCutoff, force.LJPME):
        reach = f"step({cutoff}-r)"
        if force.getUseSwitchingFunction():
            start = force.getSwitchingDistance()._value
            reach = f"1 - x^3*(10 - 15*x + 6*x^2); x = min(1, max(0, (r-{start})/{cutoff - start}))"
    return (
        f"{_COULOMB}*product*select(is_exception, 1/r, {coulomb})"
        " + 4*epsilon*((sigma/r)^12 - (sigma/r)^6)*select(is_exception, 1, reach);"
        f"reach = {reach}"
    )


def _blend(learned: openmm.Force, replaced: list[openmm.Force]) -> openmm.Force:
    classical = {f"classical{k}": force for k, force in enumerate(replaced)}
    blend = openmm.CustomCVForce(
        f"{INTERPOLATION}*learned + (1-{INTERPOLATION})*({'+'.join(classical) or 0})"
    )
    blend.addGlobalParameter(INTERPOLATION, 1.0)
    for name, force in {"learned": learned, **classical}.items():
        blend.addCollectiveVariable(name, force)
    return blend
