"""Simulates a liquid, and keeps of each frame just what other vdW parameters would change.

The vdW energy is a sum over pairs of types, of functions of their parameters times sums of r⁻⁶ and
r⁻¹². With those sums, any parameters' energy and its derivatives are exact and cost nothing.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import openmm

from openff_ani.geometry import Floats, Indices
from openff_ml import __version__
from openff_ml.jobs import Chain
from openff_ml.simulation.engine import (
    Conditions,
    Frame,
    Simulation,
    SimulationError,
    only_frames,
    pack_frames,
    unpack_frames,
)
from openff_ml.simulation.packing import check_liquid, condense, liquid_edge, scatter
from openff_ml.simulation.platforms import one_core
from openff_ml.simulation.switching import Switch, close_pairs
from openff_ml.simulation.systems import (
    BuildSystem,
    find_force,
    load_system,
    read_terms,
    shorten_cutoff,
)
from openff_ml.storage import Arrays

TIMESTEP = 0.004  # ps
_STEPS_A_FRAME, _FRAMES_A_JOB = 100, 100
_EQUILIBRATION_SHARE = 0.25  # of the sampling, before it; half of that from an earlier round's end


class Liquid(NamedTuple):
    """The SMILES and the count of each component, and the conditions."""

    components: tuple[tuple[str, int], ...]
    conditions: Conditions

    @property
    def n_molecules(self) -> int:
        """Over all components."""
        return sum(count for _, count in self.components)


@dataclass(frozen=True)
class SampleLiquid:
    """Runs some dynamics, from a packed frame or else from scratch.

    Attributes:
        system: A result of `BuildSystem`.
        liquid: What it holds.
        types: Each atom's vdW type, numbered from 0 with no gaps.
        scale14: What the vdW terms of 1-4 pairs are multiplied by.
        frames: The last frame of the job before, if any.
        n_equilibration: The steps before the first frame.
        n_frames: How many to record.
        seed: That of this job.
    """

    system: Arrays
    liquid: Liquid
    types: Indices
    scale14: float
    frames: Arrays | None
    n_equilibration: int
    n_frames: int
    seed: tuple[int, ...]
    version: str = __version__

    @one_core()
    def run(self) -> Arrays:
        """Returns the last frame and the series of `Trajectory`, or an ``error``."""
        began, rng = time.process_time(), np.random.default_rng(self.seed)
        (components, conditions), system = self.liquid, load_system(self.system["system"])
        shorten_cutoff(system, conditions.cutoff)
        sums, simulation = (
            PairSums(system, self.types, self.scale14),
            Simulation(system, conditions, rng),
        )
        try:
            if self.frames:
                frame = simulation.advance(unpack_frames(self.frames)[0], self.n_equilibration)
            else:
                frame = condense(
                    simulation, *scatter(components, rng), components, self.n_equilibration
                )
            rows = []
            for _ in range(self.n_frames):
                frame = simulation.advance(frame, _STEPS_A_FRAME)
                rows.append((frame.edge**3, simulation.energy(), sums.measure(frame)))
            check_liquid(frame, components)
        except SimulationError as error:
            return {"error": np.array(str(error))}
        series = dict(
            zip(
                ("volumes", "energies", "sums"), map(np.array, zip(*rows, strict=True)), strict=True
            )
        )
        return pack_frames([frame]) | series | {"seconds": np.array(time.process_time() - began)}


class PairSums:
    """Sums r⁻⁶ and r⁻¹² by pair of types, just as OpenMM counts them."""

    def __init__(self, system: openmm.System, types: Indices, scale14: float) -> None:
        self._types, self._n, self._switch = types, types.max() + 1, Switch.of(system)
        exceptions = np.array(
            list(read_terms(find_force(system, openmm.NonbondedForce), "Exception"))
        ).reshape(-1, 5)
        pairs = np.sort(exceptions[:, :2].astype(np.intp), axis=1)
        self._excluded = np.sort(pairs @ [len(types), 1])
        self._pairs14, self._scale14 = pairs[exceptions[:, 4] != 0], scale14
        # OpenMM's tail averages over all pairs, with each atom paired with itself as well.
        counts, n_atoms = np.bincount(types), len(types)
        pair_counts = (np.outer(counts, counts) + np.diag(counts)) * n_atoms / (n_atoms + 1) / 2
        self._tails = np.array([self._switch.beyond(power) * pair_counts for power in (6, 12)])

    def measure(self, frame: Frame) -> Floats:
        """Returns ``(2, n_types, n_types)`` sums. Each pair of atoms is in just one of them."""
        x = frame.positions
        i, j, r = close_pairs(x, x, frame.edge, self._switch.end)
        kept = np.flatnonzero(i < j)
        kept = kept[~np.isin(i[kept] * len(x) + j[kept], self._excluded)]
        first, last = self._pairs14.T
        shares = np.append(self._switch.share(r[kept]), np.full(len(first), self._scale14))
        sixths = np.append(r[kept], np.linalg.norm(x[first] - x[last], axis=1)) ** -6
        cells = (
            self._types[np.append(i[kept], first)] * self._n + self._types[np.append(j[kept], last)]
        )
        sums = [np.bincount(cells, shares * sixths**k, self._n**2) for k in (1, 2)]
        return np.asarray(np.reshape(sums, self._tails.shape) + self._tails / frame.edge**3)


class Trajectory(NamedTuple):
    """Each frame's volume, potential energy and `PairSums`, the last frame, and the time taken."""

    volumes: Floats
    energies: Floats
    sums: Floats
    last: Arrays
    seconds: float


def simulate(
    force_field: str,
    liquid: Liquid,
    types: Indices,
    scale14: float,
    ns: float,
    last: Arrays | None,
    seed: Sequence[int],
) -> Chain[Trajectory]:
    """Samples a liquid under a force field's XML, from the end of an earlier run if given."""
    system = yield BuildSystem(force_field, liquid.components, liquid_edge(liquid.components))
    n_frames = math.ceil(1000 * ns / TIMESTEP / _STEPS_A_FRAME)
    n_steps = int(_EQUILIBRATION_SHARE * n_frames * _STEPS_A_FRAME) // (2 if last else 1)
    pieces = []
    for done in range(0, n_frames, _FRAMES_A_JOB):
        lengths = (0 if done else n_steps, min(_FRAMES_A_JOB, n_frames - done))
        pieces.append(
            (yield SampleLiquid(system, liquid, types, scale14, last, *lengths, (*seed, done)))
        )
        last = only_frames(pieces[-1])
    volumes, energies, sums = (
        np.concatenate([p[name] for p in pieces]) for name in Trajectory._fields[:3]
    )
    return Trajectory(volumes, energies, sums, last or {}, float(sum(p["seconds"] for p in pieces)))
