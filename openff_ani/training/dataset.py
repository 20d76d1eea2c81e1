"""Conformers and their labels, as the stages of training pass them on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NONE = np.zeros(0, dtype=np.float32)


class Sample(NamedTuple):
    """Conformers of one molecule or cluster.

    Attributes:
        inchikey: Its identity.
        numbers: ``(n_atoms,)`` atomic numbers.
        coordinates: ``(n_conformers, n_atoms, 3)`` in Å.
        energies: ``(n_conformers,)`` in kcal/mol; empty until it is labelled.
        forces: ``(n_conformers, n_atoms, 3)`` in kcal/mol/Å; likewise.
    """

    inchikey: str
    numbers: NDArray[np.int8]
    coordinates: NDArray[np.float32]
    energies: NDArray[Any] = _NONE
    forces: NDArray[np.float32] = _NONE

    def take(self, chosen: NDArray[Any]) -> "Sample":
        """Returns some of its conformers, by their indices or a mask."""
        return Sample(
            *self[:2], *(values[chosen] if values.size else values for values in self[2:])
        )


def pack(samples: Sequence[Sample]) -> dict[str, NDArray[Any]]:
    """Flattens samples, which are all labelled or all not, into a few arrays."""
    return {
        "inchikeys": np.array([s.inchikey for s in samples], dtype=bytes),
        "shapes": np.array([s.coordinates.shape[:2] for s in samples], dtype=np.int64),
        **{
            name: np.concatenate([getattr(s, name).ravel() for s in samples] or [_NONE])
            for name in Sample._fields[1:]
        },
    }


def unpack(arrays: Mapping[str, NDArray[Any]]) -> Iterator[Sample]:
    """Undoes `pack`."""
    numbers, coordinates, energies, forces = (arrays[name] for name in Sample._fields[1:])
    atom = conformer = value = 0
    for key, shape in zip(arrays["inchikeys"], arrays["shapes"].tolist(), strict=True):
        n_conformers, n_atoms = shape
        values = slice(value, value + n_conformers * n_atoms * 3)
        yield Sample(
            key.decode(),
            numbers[atom : atom + n_atoms],
            coordinates[values].reshape(*shape, 3),
            energies[conformer : conformer + n_conformers],
            forces[values].reshape(*shape, 3) if forces.size else _NONE,
        )
        atom, conformer, value = atom + n_atoms, conformer + n_conformers, values.stop
