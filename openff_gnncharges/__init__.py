"""Graph-network partial charges for ligands and whole proteins."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openff_gnncharges.ecosystem import export_bccs, to_dgl, with_bccs
    from openff_gnncharges.errors import UnsupportedMoleculeError
    from openff_gnncharges.predict import predict_charges
    from openff_gnncharges.toolkit import GNNToolkitWrapper, register, with_charge_method

__all__ = [
    "GNNToolkitWrapper",
    "UnsupportedMoleculeError",
    "export_bccs",
    "predict_charges",
    "register",
    "to_dgl",
    "with_bccs",
    "with_charge_method",
]

# Modules load on first use: RDKit users need no toolkit, and toolkit users may need no model.
_MODULE_OF = {"UnsupportedMoleculeError": "errors", "predict_charges": "predict"}
_MODULE_OF |= dict.fromkeys(("export_bccs", "to_dgl", "with_bccs"), "ecosystem")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(
            importlib.import_module(f"{__name__}.{_MODULE_OF.get(name, 'toolkit')}"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
