"""An eight-element ANI ensemble, as a library and as an OpenMM force."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openff_ani.errors import UnsupportedSystemError
    from openff_ani.forces import create_force, create_system
    from openff_ani.mixed import create_mixed_system
    from openff_ani.model import Model, load
    from openff_ani.potential import Evaluation, Potential
    from openff_ani.scan import TorsionScan, scan_torsion

__all__ = [
    "Evaluation",
    "Model",
    "Potential",
    "TorsionScan",
    "UnsupportedSystemError",
    "create_force",
    "create_mixed_system",
    "create_system",
    "load",
    "scan_torsion",
]

# Modules load on first use, lightest first, because torch and OpenMM take seconds to import.
_MODULES = ("errors", "potential", "scan", "model", "forces", "mixed")


def __getattr__(name: str) -> Any:
    if name in __all__:
        modules = (importlib.import_module(f"{__name__}.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
