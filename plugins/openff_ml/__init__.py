"""Makes SMIRNOFF force fields with graph-network charges and a neural potential."""

import importlib
from typing import TYPE_CHECKING, Any

from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError
from openff_ml.hydration.settings import HydrationSettings

if TYPE_CHECKING:
    from openff_ml.bespoke.pipeline import Outcome, parameterize
    from openff_ml.bespoke.single import scan_bond
    from openff_ml.hydration.pipeline import Hydration, hydrate

__all__ = [
    "Hydration",
    "HydrationSettings",
    "InputError",
    "Outcome",
    "Settings",
    "hydrate",
    "parameterize",
    "scan_bond",
]
__version__ = "0.1.0"

_MODULE_OF = {
    "Hydration": "hydration.pipeline",
    "hydrate": "hydration.pipeline",
    "Outcome": "bespoke.pipeline",
    "parameterize": "bespoke.pipeline",
    "scan_bond": "bespoke.single",
}


def __getattr__(name: str) -> Any:
    # The toolkit takes a second to import, which `openff-ml --help` should not wait for.
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
