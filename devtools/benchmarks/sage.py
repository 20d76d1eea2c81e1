"""Sage 2.3.0 as a peer, with its own charges if NAGL is installed, and how we compare with it."""

import functools
import importlib.util
from collections.abc import Callable

import numpy as np
from openff.toolkit import ForceField, Molecule

import openff_gnncharges
from openff_ani.geometry import Floats
from openff_ml.benchmarks.statistics import bootstrap

SAGE_GNN = "sage-gnn-1.0.0.offxml"


@functools.cache
def load_sage() -> tuple[ForceField, Callable[[Molecule], Floats]]:
    """Returns the unconstrained force field without its charges, and what gives those."""
    sage = ForceField("openff_unconstrained-2.3.0.offxml")
    sage.deregister_parameter_handler("NAGLCharges")
    if not importlib.util.find_spec("openff.nagl"):
        print("Without NAGL, Sage gets gnn-am1bcc charges.")
        return sage, lambda molecule: openff_gnncharges.predict_charges([molecule])[0]
    from openff.nagl import GNNModel
    from openff.nagl_models import get_model

    model = GNNModel.load(get_model("openff-gnn-am1bcc-1.0.0.pt"))
    return sage, lambda molecule: np.array(model.compute_property(molecule), dtype=float)


def describe_ratio(before: Floats, after: Floats) -> str:
    """Gives the ratio of the means of some paired errors, with its 95% interval."""
    ratio = bootstrap(lambda x, y: y.sum() / x.sum(), before, after)
    return "a ratio of {value:.3f} ({low:.3f} to {high:.3f})".format(**ratio)
