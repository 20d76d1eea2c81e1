"""The sizes of training runs. The defaults are those of the shipped models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChargeRecipe:
    """The molecules to label with MOPAC, the batches to train on, and the seed."""

    n_molecules: int = 20_000
    n_steps: int = 36_000
    seed: int = 0


@dataclass(frozen=True)
class AniRecipe:
    """How much to sample and to train.

    Attributes:
        n_draws: Molecules sampled with MMFF alone, at up to ten conformers each.
        n_relaxed_draws: Molecules whose conformers a first model, the guide, then relaxes.
        n_steps: The batches that each member is trained on. The guide gets a third as many.
        n_members: The size of the ensemble.
        seed: The seed of the sampling and of the batches.
    """

    n_draws: int = 24_700
    n_relaxed_draws: int = 8_000
    n_steps: int = 14_000
    n_members: int = 6
    seed: int = 0
