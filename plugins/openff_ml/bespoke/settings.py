"""The choices that shape a bespoke force field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """What `parameterize` starts from, and when it changes a torsion. Energies are in kcal/mol.

    Attributes:
        force_field: The name or path of the SMIRNOFF force field to start from.
        charge_method: One of the methods of `openff_gnncharges`. None keeps the force field's own
            if that is one of ours, and otherwise means ``gnn-am1bcc``.
        reference: What torsions are fitted to: see `Reference.find`.
        n_points: The number of angles in a scan.
        tolerance: A torsion whose RMSE is below this, or the ensemble's spread, is left alone.
        max_spread: Points where the ensemble's spread is above this stay out of the fit.
        prior_width: How far a Fourier amplitude is expected to lie from the base force field's.
    """

    force_field: str = "openff-2.3.0.offxml"
    charge_method: str | None = None
    reference: str = "ani8"
    n_points: int = 24
    tolerance: float = 0.3
    max_spread: float = 1.5
    prior_width: float = 0.3

    def __post_init__(self) -> None:
        if not 12 <= self.n_points <= 360:
            raise ValueError(f"n_points must be from 12 to 360, not {self.n_points}.")
        if not (self.tolerance >= 0 and self.max_spread > 0 and self.prior_width > 0):
            raise ValueError("tolerance, max_spread and prior_width must be positive.")
