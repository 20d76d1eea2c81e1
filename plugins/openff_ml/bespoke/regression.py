"""Fits cosine amplitudes to many torsion profiles at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from openff_ani.geometry import Floats, Indices

_NOISE = 0.3  # kcal/mol; the typical error of a reference's profile
_INDEPENDENT_POINTS = 24  # what a scan is worth, however finely it is sampled
_N_REWEIGHTINGS = 6


class Block(NamedTuple):
    """One profile, whose energies are linear in some of the amplitudes.

    Attributes:
        columns: ``(n,)`` positions of those amplitudes.
        design: ``(n_points, n)`` derivatives by them.
        gaps: ``(n_points,)`` energies that they should add, but for a constant.
        weights: ``(n_points,)`` relative weights.
    """

    columns: Indices
    design: Floats
    gaps: Floats
    weights: Floats

    def residuals(self, amplitudes: Floats) -> Floats:
        """Returns what is left of the gaps."""
        return self.gaps - self.design @ amplitudes[self.columns]


def regress(blocks: Sequence[Block], emphases: Floats, widths: Floats) -> Floats:
    """Returns the likeliest amplitudes under a Gaussian prior about zero.

    What cosines cannot explain of a profile, such as a clash or an inversion, counts as its noise.
    So a clean profile is followed closely, while a rugged one hardly moves the force field.

    Args:
        blocks: The profiles.
        emphases: ``(n_blocks,)``, how much each counts.
        widths: Those of the prior, in kcal/mol. An amplitude of width 0 stays at 0.
    """
    rows, columns, values, gaps = [], [], [], []
    owners = np.repeat(np.arange(len(blocks)), [len(block.gaps) for block in blocks])
    for block, start in zip(blocks, owners.searchsorted(range(len(blocks))), strict=True):
        shares = block.weights / block.weights.sum()
        table = np.column_stack([block.design * widths[block.columns], block.gaps])
        table = (table - shares @ table) * np.sqrt(shares)[:, None]
        rows.append(np.repeat(start + np.arange(len(table)), len(block.columns)))
        columns.append(np.tile(block.columns, len(table)))
        values.append(table[:, :-1].ravel())
        gaps.append(table[:, -1])
    places, wanted = (np.concatenate(rows), np.concatenate(columns)), np.concatenate(gaps)
    design: Any = sparse.csr_matrix((np.concatenate(values), places), (len(wanted), len(widths)))

    misfits = np.full(len(blocks), _NOISE**2)
    for _ in range(_N_REWEIGHTINGS):
        precisions = _INDEPENDENT_POINTS * emphases / (_NOISE**2 + misfits)
        weighted = design.T @ sparse.diags(precisions[owners])
        normal = (weighted @ design + sparse.identity(len(widths))).tocsc()
        scaled = spsolve(normal, weighted @ wanted)
        misfits = np.bincount(owners, (design @ scaled - wanted) ** 2)
    return np.asarray(scaled * widths)
