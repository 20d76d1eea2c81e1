"""The choices that shape a refit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefitSettings:
    """What both refits share.

    Attributes:
        force_field: The name or path of the SMIRNOFF force field to start from.
        charge_method: One of the methods of `openff_gnncharges`. None keeps the force field's own
            if that is one of ours, and otherwise means ``gnn-am1bcc``.
        held_out: The share of the molecules or mixtures that is only measured, and not fitted.
        prior_scale: What the widths of the priors are multiplied by.
    """

    force_field: str = "openff-2.3.0.offxml"
    charge_method: str | None = None
    held_out: float = 0.1
    prior_scale: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.held_out <= 0.5 and 0 < self.prior_scale < 1e6):
            raise ValueError("held_out must be from 0 to 0.5, and prior_scale above 0.")


@dataclass(frozen=True)
class ValenceSettings(RefitSettings):
    """Those of `refit_valence`.

    Attributes:
        max_steps: The most Gauss-Newton steps.
        scan_weight: A scan's part in the loss, where a move of one prior width costs a half.
        geometry_weight: The same for each of a geometry's bonds, angles, dihedrals and positions.
        reference: What scans the molecules that have no geometries: see `Reference.find`.
        max_scans: The most of their fragments to scan, chosen to cover every kind; 0 for all.
        n_new_types: The most torsion types to add, each of which narrows one that is there.
    """

    max_steps: int = 10
    scan_weight: float = 4.0
    geometry_weight: float = 0.25
    reference: str = "ani8"
    max_scans: int = 0
    n_new_types: int = 0


@dataclass(frozen=True)
class VdwSettings(RefitSettings):
    """Those of `refit_vdw`.

    Attributes:
        max_boxes: The most liquids to simulate, chosen to cover the commonest types; 0 for all.
        max_rounds: The most times that they are simulated, the check of the result included.
        ns: The sampling of each liquid in each round.
        n_molecules: The fewest in a box. Small molecules get more, to fill the cutoff.
        seed: Another one gives an independent repeat.
    """

    held_out: float = 0.25
    max_boxes: int = 0
    max_rounds: int = 4
    ns: float = 0.4
    n_molecules: int = 60
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.max_rounds > 1 and 0.01 <= self.ns <= 1000 and 20 <= self.n_molecules <= 5000):
            raise ValueError(
                "max_rounds starts at 2, ns is from 0.01 to 1000, and n_molecules from 20 to 5000."
            )
