"""Hamiltonian replica exchange, with Monte Carlo turns of the solute's bonds."""

import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from rdkit import Chem
from scipy.spatial.transform import Rotation

from openff_ani.geometry import Floats, Indices, dihedrals, wrap
from openff_ml.simulation.engine import Frame, Simulation, pack_frames
from openff_ml.storage import Arrays

STEPS_A_ROUND = 40  # any fewer, and the energies of other states cost more than they tell
MOST_TURNS = 12  # at one go

# Single bonds outside rings, but for those that turn only a methyl.
_BOND = "[!D1;!$([CX4H3]);!$(*#*)]-&!@[!D1;!$([CX4H3]);!$(*#*)]"
_ROTOR, _TORSION = Chem.MolFromSmarts(_BOND), Chem.MolFromSmarts(f"*~{_BOND}~*")
_TURNS, _TURN_SPREAD = np.radians([120, 180, 240]), np.radians(15)


class Ladder(Protocol):
    """A series of states, of which neighbours overlap.

    Attributes:
        n_states: Their number.
        simulations: All that `enter` can return.
    """

    n_states: int
    simulations: list[Simulation]

    def enter(self, state: int, frame: Frame) -> tuple[Simulation, Frame]:
        """Returns a simulation that is set to a state, and the frame as that state has it."""
        ...

    def n_turns(self, state: int) -> int:
        """Returns how many of the solute's bonds are worth trying to turn in a round."""
        ...

    def energies(self, frame: Frame) -> Floats:
        """Returns a frame's energy in every state, in kJ/mol and but for a constant."""
        ...

    def correction(self, frame: Frame) -> float:
        """Returns what the last state leaves out of the true energy."""
        ...


class Turner:
    """Turns the bonds of a solute, which comes first in its system, over barriers that trap MD."""

    def __init__(self, solute: Chem.Mol, kt: float, rng: np.random.Generator) -> None:
        self._kt, self._rng = kt, rng
        steps = Chem.GetDistanceMatrix(solute)
        self._rotors: list[tuple[int, int, Indices]] = []
        for i, j in solute.GetSubstructMatches(_ROTOR):
            sides = (np.flatnonzero(steps[i] < steps[j]), np.flatnonzero(steps[i] > steps[j]))
            self._rotors.append((i, j, min(sides, key=len)))

    def turn(self, simulation: Simulation, frame: Frame, n_attempts: int) -> Frame:
        """Makes Metropolis moves, fewer if there are few bonds."""
        if not (n_attempts := min(n_attempts, 3 * len(self._rotors), MOST_TURNS)):
            return frame
        simulation.place(frame)
        energy = simulation.energy()
        for choice in self._rng.integers(len(self._rotors), size=n_attempts):
            i, j, side = self._rotors[choice]
            x, v = frame.positions.copy(), frame.velocities.copy()
            axis = (x[j] - x[i]) / np.linalg.norm(x[j] - x[i])
            angle = self._rng.normal(self._rng.choice(_TURNS), _TURN_SPREAD)
            rotation = Rotation.from_rotvec(angle * axis)
            x[side], v[side] = x[i] + rotation.apply(x[side] - x[i]), rotation.apply(v[side])
            simulation.place(trial := Frame(x, v, frame.edge))
            if (new := simulation.energy()) - energy < self._kt * self._rng.exponential():
                frame, energy = trial, new
        return frame


def exchange(
    ladder: Ladder,
    turner: Turner,
    frames: Sequence[Frame],
    n_rounds: int,
    kt: float,
    rng: np.random.Generator,
) -> Arrays:
    """Advances a frame in each state, and lets them trade states after every round.

    Returns:
        The last frames, packed; ``reduced``, the ``(n_rounds, sampled state, other state)``
        energies over kT; ``corrections`` of the last state over kT; ``sources``, the state from
        which each state's next frame came; and the number of ``retries``.
    """
    frames, n = list(frames), ladder.n_states
    reduced, corrections = np.empty((n_rounds, n, n)), np.empty(n_rounds)
    sources = np.empty((n_rounds, n), dtype=np.int16)
    for round_ in range(n_rounds):
        for state in range(n):
            simulation, frame = ladder.enter(state, frames[state])
            frame = turner.turn(simulation, frame, ladder.n_turns(state))
            frames[state] = simulation.advance(frame, STEPS_A_ROUND)
            energies = ladder.energies(frames[state])
            reduced[round_, state] = (energies - energies[state]) / kt
        corrections[round_] = ladder.correction(frames[-1]) / kt
        sources[round_] = shuffle(reduced[round_], rng)
        frames = [frames[k] for k in sources[round_]]
    retries = np.array(sum(simulation.n_retries for simulation in ladder.simulations))
    samples: Arrays = {"reduced": reduced, "corrections": corrections, "sources": sources}
    return pack_frames(frames) | samples | {"retries": retries}


def count_turns(solute: Chem.Mol, before: Arrays, after: Arrays) -> Indices:
    """Returns in how many replicas each bond has turned, from some frames to their `exchange`."""
    quartets = {
        frozenset(q[1:3]): q for q in solute.GetSubstructMatches(_TORSION, maxMatches=10**5)
    }
    if not quartets:
        return np.zeros(1, dtype=np.intp)
    origins = functools.reduce(np.take, after["sources"])
    old, new = (
        dihedrals(x, np.array([*quartets.values()]))[0]
        for x in (before["positions"][origins], after["positions"])
    )
    return np.asarray(np.sum(np.abs(wrap(new - old)) > np.pi / 3, axis=0))


def shuffle(reduced: Floats, rng: np.random.Generator) -> Indices:
    """Returns which frame each state gets, after many Metropolis swaps between neighbours."""
    held = np.arange(len(reduced))
    for sweep in range(3 * len(held)):
        low = np.arange(sweep % 2, len(held) - 1, 2)
        a, b = held[low], held[low + 1]
        cost = reduced[a, low + 1] + reduced[b, low] - reduced[a, low] - reduced[b, low + 1]
        # Without skipping some, equal states would be permuted the same way every time.
        swap = low[(cost < rng.exponential(size=len(low))) & (rng.random(len(low)) < 0.9)]
        held[swap], held[swap + 1] = held[swap + 1], held[swap]
    return held
