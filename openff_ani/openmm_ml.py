"""Makes ``openmmml.MLPotential("ani8")`` work.

OpenMM-ML finds this through an entry point while it is itself being imported, so nothing heavy,
and nothing of its own, is imported until a potential is made.
"""

import os
from collections.abc import Iterable
from typing import Any


class PotentialFactory:
    """OpenMM-ML's ``MLPotentialImplFactory``."""

    def createImpl(self, name: str, modelPath: str | os.PathLike[str] | None = None) -> Any:
        """Returns the potential of a shipped model's name, or of the model at a path."""
        from openmmml.mlpotential import MLPotentialImpl

        from openff_ani.forces import create_force
        from openff_ani.model import load

        model = load(modelPath or name, "cpu")

        class Potential(MLPotentialImpl):
            def addForces(
                self, topology: Any, system: Any, atoms: Iterable[int] | None, forceGroup: int
            ) -> None:
                force = create_force(topology, model, atoms)
                force.setForceGroup(forceGroup)
                if system.usesPeriodicBoundaryConditions():
                    force.setUsesPeriodicBoundaryConditions(True)
                system.addForce(force)

            def getMLLongRange(self) -> bool:
                return False

        return Potential()
