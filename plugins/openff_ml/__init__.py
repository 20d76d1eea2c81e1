"""Makes SMIRNOFF force fields with graph-network charges and a neural potential."""

import importlib
from typing import TYPE_CHECKING, Any

from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError
from openff_ml.hydration.settings import HydrationSettings
from openff_ml.refit.settings import ValenceSettings, VdwSettings

if TYPE_CHECKING:
    from openff_ml.bespoke.pipeline import parameterize
    from openff_ml.bespoke.single import scan_bond
    from openff_ml.forcefields import Outcome
    from openff_ml.hydration.pipeline import Hydration, hydrate
    from openff_ml.refit.valence import refit_valence
    from openff_ml.refit.vdw import refit_vdw

__all__ = [
    "Hydration",
    "HydrationSettings",
    "InputError",
    "Outcome",
    "Settings",
    "ValenceSettings",
    "VdwSettings",
    "hydrate",
    "parameterize",
    "refit_valence",
    "refit_vdw",
    "scan_bond",
]
__version__ = "0.1.0"

_MODULE_OF = {
    "refit_valence": "refit.valence",
    "refit_vdw": "refit.vdw",
    "Hydration": "hydration.pipeline",
    "hydrate": "hydration.pipeline",
    "Outcome": "forcefields",
    "parameterize": "bespoke.pipeline",
    "scan_bond": "bespoke.single",
}


def __getattr__(name: str) -> Any:
    # The toolkit takes a second to import, which `openff-ml --help` should not wait for.
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
