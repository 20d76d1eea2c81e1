"""The jobs of a free energy calculation. Each is seeded, and carries all that it needs."""

import abc
import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import openmm

from openff_ml import __version__
from openff_ml.hydration.blending import N_ENDS, Blending
from openff_ml.hydration.decoupling import Decoupling
from openff_ml.hydration.exchange import MOST_TURNS, Ladder, Turner, exchange
from openff_ml.readers import from_smiles
from openff_ml.simulation.engine import (
    Conditions,
    Frame,
    Simulation,
    SimulationError,
    pack_frames,
    unpack_frames,
)
from openff_ml.simulation.packing import WATER, condense, scatter, shape
from openff_ml.simulation.platforms import fastest_platform, one_core
from openff_ml.simulation.systems import load_system, only_torsions
from openff_ml.storage import Arrays

_WATER_STEPS, _SOLVENT_STEPS = 2000, 20_000
_GROWTH_STEPS, _FADING_STEPS = 50, 1000  # for each state on the way
_N_SHAKES, _SHAKE_STEPS = 5, 20
_N_CONFORMERS, _N_LOOKS, _LOOK_STEPS = 40, 5, 40


@dataclass(frozen=True)
class Stage(abc.ABC):
    """What the jobs share.

    Attributes:
        systems: Results of `BuildSystem`: one to decouple from, or two to blend.
        solute: Its SMILES.
        conditions: Those of the simulation.
        seed: That of this job.
    """

    systems: tuple[Any, ...]
    solute: str
    conditions: Conditions
    seed: tuple[int, ...]
    version: str = dataclasses.field(default=__version__, kw_only=True)

    @one_core()
    def run(self) -> Arrays:
        """Returns packed frames and anything else of the stage, or an ``error``."""
        rng, solute = np.random.default_rng(self.seed), from_smiles(self.solute)
        systems = [load_system(xml) for xml in self.systems]
        try:
            ladder: Ladder = (
                Blending(systems, self._n_blends(), solute, self.conditions, rng)
                if len(systems) > 1
                else Decoupling(systems[0], solute, self.conditions, rng)
            )
            return self._simulate(ladder, Turner(solute, self.conditions.kt, rng), rng)
        except SimulationError as error:
            return {"error": np.array(str(error))}

    def _n_blends(self) -> int:
        return N_ENDS

    @abc.abstractmethod
    def _simulate(self, ladder: Any, turner: Turner, rng: np.random.Generator) -> Arrays: ...


@dataclass(frozen=True)
class Solvate(Stage):
    """Equilibrates the solvent, and makes a frame for each replica.

    Attributes:
        solvent: Its SMILES and count.
        n_coupled: If not 0, make so many fully coupled frames, and not one for each state.
    """

    solvent: tuple[str, int]
    n_coupled: int = 0

    def _simulate(self, ladder: Any, turner: Turner, rng: np.random.Generator) -> Arrays:
        states = [ladder.n_states - 1] * self.n_coupled or list(range(ladder.n_states))
        make = self._grow if self.solvent[0] == WATER else self._fade
        frames = make(ladder, states, turner, rng)
        return pack_frames(frames) | {"platform": np.array(fastest_platform()[0].getName())}

    def _grow(
        self, ladder: Decoupling, states: list[int], turner: Turner, rng: np.random.Generator
    ) -> list[Frame]:
        """Water adapts at once, so each replica can grow a conformer of its own in it."""
        positions, edge = scatter([self.solvent], rng)
        positions = np.concatenate([shape(self.solute), positions])
        ghost = condense(ladder.couple(0), positions, edge, [self.solvent], _WATER_STEPS)
        frames = []
        for state in states:
            for _ in range(_N_SHAKES):
                simulation, ghost = ladder.enter(0, ghost)
                ghost = turner.turn(simulation, ghost, ladder.n_turns(0))
                ghost = simulation.advance(ghost, _SHAKE_STEPS)
            frame = ghost
            for place in np.linspace(0, state, 5 * state + 1)[1:]:
                frame = ladder.couple(place).advance(frame, _GROWTH_STEPS // 5)
            frames.append(simulation.thermalise(frame))
        return frames

    def _fade(
        self, ladder: Decoupling, states: list[int], turner: Turner, rng: np.random.Generator
    ) -> list[Frame]:
        """Other solvents make hydrogen bonds far slower than they break them: so start coupled."""
        components = [(self.solute, 1), self.solvent]
        simulation = ladder.couple(states[-1])
        frames = [condense(simulation, *scatter(components, rng), components, _SOLVENT_STEPS)]
        for state in reversed(states):
            frame = turner.turn(ladder.couple(state), frames[0], ladder.n_turns(0))
            frames.insert(0, simulation.advance(frame, _FADING_STEPS))
        return frames[:-1]


@dataclass(frozen=True)
class Isolate(Stage):
    """Makes a frame in the gas phase for each state."""

    def _simulate(self, ladder: Any, turner: Turner, rng: np.random.Generator) -> Arrays:
        frame, frames = Frame(shape(self.solute), shape(self.solute), 1.0), []
        for state, simulation in enumerate(ladder.simulations):
            for _ in range(10 * _N_SHAKES):
                frame = turner.turn(simulation, simulation.thermalise(frame), ladder.n_turns(state))
                frame = simulation.advance(frame, _SHAKE_STEPS)
            frames.append(frame)
        return pack_frames(frames)


@dataclass(frozen=True)
class Survey(Stage):
    """Finds the ``variance`` in kT² between conformers of what the torsion terms change by.

    Attributes:
        frames: Those of `Isolate`. The gas reaches every conformer at once, unlike a solution.
    """

    frames: Arrays

    def _simulate(self, ladder: Any, turner: Turner, rng: np.random.Generator) -> Arrays:
        torsions = [only_torsions(load_system(xml)) for xml in self.systems]
        if len(set(map(openmm.XmlSerializer.serialize, torsions))) == 1:
            return {"variance": np.array(0.0)}
        meters = [Simulation(system, self.conditions, rng) for system in torsions]
        energies = np.empty((N_ENDS, _N_CONFORMERS, 2 * _N_LOOKS, N_ENDS))
        for end, frame in enumerate(unpack_frames(self.frames)):
            simulation = ladder.simulations[end]
            for conformer, look in np.ndindex(energies.shape[1:3]):
                if not look:
                    frame = turner.turn(simulation, frame, MOST_TURNS)
                frame = simulation.advance(simulation.thermalise(frame), _LOOK_STEPS)
                for k, meter in enumerate(meters):
                    meter.place(frame)
                    energies[end, conformer, look, k] = meter.energy() / self.conditions.kt
        # With new velocities for each look, no vibration lasts from one half of them to the other.
        halves = np.diff(energies).reshape(N_ENDS, _N_CONFORMERS, 2, _N_LOOKS).mean(3)
        return {"variance": np.mean([np.cov(end.T)[0, 1] for end in halves]).clip(0)}


@dataclass(frozen=True)
class Exchange(Stage):
    """Runs some rounds of replica exchange from packed frames."""

    frames: Arrays
    n_rounds: int

    def _n_blends(self) -> int:
        return len(self.frames["edges"])

    def _simulate(self, ladder: Any, turner: Turner, rng: np.random.Generator) -> Arrays:
        frames = unpack_frames(self.frames)
        return exchange(ladder, turner, frames, self.n_rounds, self.conditions.kt, rng)
