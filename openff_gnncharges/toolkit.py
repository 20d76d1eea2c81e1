"""The charge methods behind the OpenFF Toolkit's interfaces.

Any ``ForceField(...)`` call imports this module, so the models load only when they are used.
"""

import copy
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

from openff.toolkit import ForceField, Molecule
from openff.toolkit.utils import GLOBAL_TOOLKIT_REGISTRY, ToolkitWrapper
from openff.toolkit.utils.exceptions import ChargeMethodUnavailableError
from openff.units import Quantity, unit

from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.methods import ALIASES, VERSIONED, versioned_name

_CHARGE_SECTIONS = ("NAGLCharges", "ToolkitAM1BCC", "ChargeIncrementModel")


class GNNToolkitWrapper(ToolkitWrapper):
    """Assigns graph-network charges, which need no conformers."""

    _toolkit_name = "OpenFF GNN Charges"
    _toolkit_installation_instructions = "It is part of the openff-ml package."
    _supported_charge_methods: ClassVar[dict[str, dict[str, int]]] = {
        name: {"min_confs": 0, "max_confs": 0, "rec_confs": 0} for name in (*ALIASES, *VERSIONED)
    }

    @classmethod
    def is_available(cls) -> bool:
        """Always true: the models ship with the package."""
        return True

    @property
    def toolkit_version(self) -> str:
        """The version of the installed package."""
        return metadata.version("openff-ml")

    def assign_partial_charges(
        self,
        molecule: Molecule,
        partial_charge_method: str = "gnn-am1bcc",
        use_conformers: Iterable[Quantity] | None = None,
        strict_n_conformers: bool = False,
        normalize_partial_charges: bool = True,
        _cls: Any = None,
    ) -> None:
        """Sets ``molecule.partial_charges``.

        The other arguments have no effect, as the charges depend on no conformer and always sum
        to the formal charge.

        Raises:
            ChargeMethodUnavailableError: If the method is not one of ours.
            UnsupportedMoleculeError: If the molecule is outside the model's domain.
        """
        try:
            method = versioned_name(partial_charge_method)
        except ValueError as error:
            raise ChargeMethodUnavailableError(str(error)) from None
        from openff_gnncharges.predict import charge_molecule

        try:
            charges = charge_molecule(molecule, method)
        except UnsupportedMoleculeError as error:
            name = molecule.name or molecule.hill_formula
            raise UnsupportedMoleculeError(f"{name}: {error}") from None
        molecule.partial_charges = Quantity(charges, unit.elementary_charge)


def register() -> None:
    """Adds the wrapper to the end of the global toolkit registry, unless it is there already."""
    toolkits = GLOBAL_TOOLKIT_REGISTRY.registered_toolkits
    if not any(isinstance(toolkit, GNNToolkitWrapper) for toolkit in toolkits):
        GLOBAL_TOOLKIT_REGISTRY.register_toolkit(GNNToolkitWrapper())


def with_charge_method(
    force_field: ForceField | str | Path, method: str = "gnn-am1bcc"
) -> ForceField:
    """Returns a copy of a SMIRNOFF force field that takes its charges from one of our methods.

    Library charges, such as those of water and ions, stay and take precedence. Every other charge
    section is removed, since it would silently be used instead or added on top.

    Args:
        force_field: A force field, or the name or path of one.
        method: The charge method. The copy holds its versioned name.
    """
    name = versioned_name(method)
    register()
    if isinstance(force_field, str | Path):
        result = ForceField(str(force_field))
    else:
        result = copy.deepcopy(force_field)
    for section in set(_CHARGE_SECTIONS).intersection(result.registered_parameter_handlers):
        result.deregister_parameter_handler(section)
    settings = {"version": "0.4", "partial_charge_method": name, "number_of_conformers": 0}
    result.get_parameter_handler("ChargeIncrementModel", settings)
    return result


def force_field_directories() -> list[str]:
    """The entry point that ``ForceField`` loads. It finds sage-gnn, and makes our methods work."""
    register()
    return [str(Path(__file__).with_name("offxml"))]
