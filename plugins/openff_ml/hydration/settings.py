"""The choices that shape a solvation free energy."""

from dataclasses import dataclass

LARGEST_BOX = 8.0  # nm


@dataclass(frozen=True)
class HydrationSettings:
    """What to simulate, and for how long.

    Attributes:
        force_field: The name or path of a SMIRNOFF force field.
        charge_method: One of the methods of `openff_gnncharges`, or ``force-field`` for whatever
            the force field has. None keeps its own if that is one of ours, else is ``gnn-am1bcc``.
        solvent: ``water`` or a SMILES.
        temperature: In K.
        pressure: In bar.
        uncertainty: The standard error at which to stop, in kcal/mol.
        max_ns: The most dynamics for a molecule, over all its states.
        seed: Another one gives an independent repeat.
        timestep: In fs.
        cutoff: That of the dynamics in nm; None for 0.7 in water and else the force field's own.
        box: The least edge of the box in nm; None to fit it to the solute and the cutoff.
    """

    force_field: str = "openff-2.3.0.offxml"
    charge_method: str | None = None
    solvent: str = "water"
    temperature: float = 298.15
    pressure: float = 1.01325
    uncertainty: float = 0.2
    max_ns: float = 100.0
    seed: int = 0
    timestep: float = 4.0
    cutoff: float | None = None
    box: float | None = None

    def __post_init__(self) -> None:
        limits = {
            "temperature": (150, 700),
            "pressure": (0.01, 10_000),
            "uncertainty": (0.001, 100),
            "max_ns": (0.001, 1e6),
            "seed": (0, 2**32),
            "timestep": (0.5, 4),
            "cutoff": (0.7, 2),
            "box": (0, LARGEST_BOX),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value:g}.")
