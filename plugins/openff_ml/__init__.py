"""Makes SMIRNOFF force fields with graph-network charges and a neural potential."""

from typing import TYPE_CHECKING, Any

from openff_ml.bespoke.settings import Settings
from openff_ml.errors import InputError

if TYPE_CHECKING:
    from openff_ml.bespoke.pipeline import Outcome, parameterize

__all__ = ["InputError", "Outcome", "Settings", "parameterize"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # The toolkit takes a second to import, which `openff-ml --help` should not wait for.
    if name in __all__:
        from openff_ml.bespoke import pipeline

        return getattr(pipeline, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
