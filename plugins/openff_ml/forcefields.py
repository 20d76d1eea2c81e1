"""Loads the SMIRNOFF force field that a user names, with the charges that they chose."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from openff.toolkit import ForceField
from openff.toolkit.utils.exceptions import OpenFFToolkitException
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_gnncharges.methods import ALIASES, VERSIONED, versioned_name
from openff_gnncharges.predict import charge_molecule
from openff_gnncharges.toolkit import register, with_charge_method
from openff_ml import __version__, mm
from openff_ml.errors import InputError
from openff_ml.smirks import as_matched, match_parameters, tagged_matches

OWN_CHARGES = "force-field"
_DEFAULT_METHOD = "gnn-am1bcc"


class Covered(NamedTuple):
    """A molecule's parameters, and its charges unless the force field lists or makes its own."""

    labels: mm.Labels
    charges: Floats | None


class Outcome(NamedTuple):
    """What `parameterize` or a refit made.

    Attributes:
        force_field: The force field, as written.
        report: The contents of ``report.json`` or ``refit.json``.
        errors: A message for each file or record that was left out.
        earlier: The folder to which different, earlier results were copied, if there were any.
    """

    force_field: ForceField
    report: dict[str, Any]
    errors: list[str]
    earlier: Path | None


def read_force_field(name: str) -> ForceField:
    """Returns a SMIRNOFF file as it is, by its name or path, or raises `InputError`."""
    register()
    try:
        return ForceField(name)
    except (OSError, ValueError, KeyError, OpenFFToolkitException) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name} cannot be the force field: {cause}") from None


def load_force_field(name: str, charge_method: str | None) -> tuple[ForceField, str]:
    """Returns a force field, and the versioned name of its charge method.

    Args:
        name: The name or path of a SMIRNOFF file.
        charge_method: One of ours, or `OWN_CHARGES` to keep whatever the file has. None keeps the
            file's if that is one of ours, and otherwise means ``gnn-am1bcc``.

    Raises:
        InputError: If either cannot be used.
    """
    force_field = read_force_field(name)
    if charge_method == OWN_CHARGES:
        return force_field, OWN_CHARGES
    own = own_method(force_field)
    try:
        method = versioned_name(charge_method or own or _DEFAULT_METHOD)
    except ValueError as error:
        raise InputError(str(error)) from None
    if own and not charge_method:
        force_field["ChargeIncrementModel"].partial_charge_method = method
        return force_field, method
    return with_charge_method(force_field, method), method


def load_with_our_charges(name: str, charge_method: str | None) -> tuple[ForceField, str]:
    """Does the same for a fit, which needs our charges and terms that `MMSystem` has."""
    if charge_method == OWN_CHARGES:
        raise InputError("A fit needs one of our charge methods.")
    force_field, method = load_force_field(name, charge_method)
    mm.check_supported(force_field, name)
    return force_field, method


def cover(force_field: ForceField, molecule: Chem.Mol, method: str) -> Covered:
    """Labels and charges a molecule.

    Raises:
        ValueError: If the force field or the method does not cover it, naming the atoms.
    """
    labels = match_parameters(force_field, molecule)
    listed = {atom for atoms in labels["LibraryCharges"] for atom in atoms}
    is_ours = method != OWN_CHARGES and len(listed) < molecule.GetNumAtoms()
    charges = charge_molecule(molecule, method, repeatable=True) if is_ours else None
    mm.check_labels(molecule, labels)
    return Covered(labels, charges)


def cover_with_charges(
    force_field: ForceField, molecule: Chem.Mol, method: str
) -> tuple[mm.Labels, Floats]:
    """Does the same for one of our methods, and looks up the charges of a listed molecule."""
    labels, charges = cover(force_field, molecule, method)
    if charges is None:
        charges, matched = np.zeros(molecule.GetNumAtoms()), as_matched(molecule)
        for parameter in force_field["LibraryCharges"].parameters:
            for atoms in tagged_matches(matched, parameter.smirks):
                charges[list(atoms)] = [q.m_as("elementary_charge") for q in parameter.charge]
    return labels, charges


def credit(force_field: ForceField, work: str) -> None:
    """Adds what this program did to a force field's authors."""
    authors = [force_field.author, f"{work} by openff-ml {__version__}"]
    force_field.author = "; ".join(filter(None, authors))


def own_method(force_field: ForceField) -> str | None:
    """Returns the charge method that a force field names, if that is one of ours."""
    sections = set(force_field.registered_parameter_handlers)
    if "ChargeIncrementModel" not in sections or "NAGLCharges" in sections:
        return None
    method = str(force_field["ChargeIncrementModel"].partial_charge_method).lower()
    return method if method in (*ALIASES, *VERSIONED) else None


@functools.lru_cache(maxsize=4)
def parse_force_field(text: str) -> ForceField:
    """Returns the force field that a job carries as XML. It is shared, so never change it."""
    register()
    return ForceField(text)
