"""The sizes of training runs. The defaults are those of the shipped models."""

from dataclasses import dataclass

from openff_ml.errors import InputError

GEOMETRIES = ("hf", "aimnet2", "mmff")


@dataclass(frozen=True)
class ChargeRecipe:
    """What to label.

    Attributes:
        n_molecules: The molecules to have AM1 charges for.
        n_conformers: The ELF conformers that each molecule's AM1 charges are averaged over.
        n_distilled: The further molecules that the AM1 network labels for the AM1-BCC one.
        n_esps: The molecules to have potentials for. With none, only two networks are trained.
        n_esp_conformers: The ELF conformers of each of those.
        geometry: What minimises them: one of `GEOMETRIES`.
        seed: The seed of the first weights and of the batches.
    """

    n_molecules: int = 50_000
    n_conformers: int = 1
    n_distilled: int = 120_000
    n_esps: int = 8_500
    n_esp_conformers: int = 1
    geometry: str = "hf"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.geometry not in GEOMETRIES:
            raise InputError(f"geometry must be one of {', '.join(GEOMETRIES)}.")
        if min(self.n_conformers, self.n_esp_conformers) < 1:
            raise InputError("A molecule needs at least one conformer.")


@dataclass(frozen=True)
class AniRecipe:
    """What to sample and label.

    Attributes:
        n_draws: The molecules and clusters to sample with MMFF.
        n_guided_draws: Further ones. A first model, the guide, moves the conformers of both kinds.
        guided_share: The share of what it moved to label, where its members disagree most.
        n_conformers: The most conformers of each draw.
        reference: The potential that labels them: see `Reference.find`.
        pm7: Whether to optimise the first kind loosely with PM7, and remove duplicates.
        information_filter: Whether then to drop the half that small networks can predict.
        n_members: The size of the ensemble.
        seed: The seed of the sampling and of the batches.
    """

    n_draws: int = 30_000
    n_guided_draws: int = 30_000
    guided_share: float = 0.9
    n_conformers: int = 8
    reference: str = "aimnet2"
    pm7: bool = False
    information_filter: bool = False
    n_members: int = 6
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.n_conformers, self.n_members) < 2 or not 0 < self.guided_share <= 1:
            raise InputError("n_conformers and n_members start at 2, and guided_share ends at 1.")
