"""Runs seeded dynamics on the fastest platform, and recovers from a blow-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import openmm

from openff_ani.geometry import Floats
from openff_ml.simulation.platforms import fastest_platform
from openff_ml.storage import Arrays

GAS_CONSTANT = 0.00831446261815324  # kJ/mol/K
_FRICTION = 1.0  # per ps
_BAROSTAT_EVERY = 15  # steps; in a small box the volume is among the slowest motions
_N_ATTEMPTS = 4
_FASTEST_ATOM = 50.0  # nm/ps, some thirty times the thermal speed


class SimulationError(ValueError):
    """A simulation failed, and trying again did not help."""


@dataclass(frozen=True)
class Conditions:
    """A temperature in K, a pressure in bar, a time step in ps and a cutoff in nm."""

    temperature: float
    pressure: float
    timestep: float
    cutoff: float

    @property
    def kt(self) -> float:
        """The thermal energy in kJ/mol."""
        return GAS_CONSTANT * self.temperature


class Frame(NamedTuple):
    """``(n_particles, 3)`` positions, with whole molecules, and velocities in a cubic box."""

    positions: Floats
    velocities: Floats
    edge: float


def pack_frames(frames: Sequence[Frame]) -> Arrays:
    """Returns some frames as arrays."""
    positions, velocities, edges = map(np.array, zip(*frames, strict=True))
    return {"positions": positions, "velocities": velocities.astype(np.float32), "edges": edges}


def only_frames(arrays: Arrays) -> Arrays:
    """Returns the part of a job's result that `pack_frames` made."""
    return {name: arrays[name] for name in ("positions", "velocities", "edges")}


def unpack_frames(arrays: Arrays) -> list[Frame]:
    """Undoes `pack_frames`."""
    columns = (arrays["positions"], arrays["velocities"].astype(np.float64), arrays["edges"])
    return [Frame(*row) for row in zip(*columns, strict=True)]


class Simulation:
    """A Langevin simulation, at constant pressure if the system is periodic.

    Attributes:
        context: OpenMM's, for parameters.
        n_retries: How often a stretch of dynamics has had to be repeated.
    """

    def __init__(
        self, system: openmm.System, conditions: Conditions, rng: np.random.Generator
    ) -> None:
        self._conditions, self._rng, self.n_retries = conditions, rng, 0
        self._integrator = openmm.LangevinMiddleIntegrator(
            conditions.temperature, _FRICTION, conditions.timestep
        )
        self._integrator.setRandomNumberSeed(self._seed())
        # OpenMM runs a small molecule fastest without threads or a GPU.
        platform: Sequence[Any] = [openmm.Platform.getPlatformByName("Reference")]
        if system.usesPeriodicBoundaryConditions():
            barostat = openmm.MonteCarloBarostat(
                conditions.pressure, conditions.temperature, _BAROSTAT_EVERY
            )
            barostat.setRandomNumberSeed(self._seed())
            system.addForce(barostat)
            platform = fastest_platform()
        self.context = openmm.Context(system, self._integrator, *platform)

    def _seed(self) -> int:
        return int(self._rng.integers(1, 2**31))

    def place(self, frame: Frame, *, constrain: bool = False) -> None:
        """Sets the box and the positions, and fits them to this system's constraints if asked."""
        self.context.setPeriodicBoxVectors(*(frame.edge * np.eye(3)))
        self.context.setPositions(frame.positions)
        if constrain:
            self.context.applyConstraints(1e-6)
        self.context.computeVirtualSites()

    def frame(self) -> Frame:
        """Returns the present state."""
        state = self.context.getState(getPositions=True, getVelocities=True)
        return Frame(
            state.getPositions(asNumpy=True)._value,
            state.getVelocities(asNumpy=True)._value,
            state.getPeriodicBoxVectors(asNumpy=True)._value[0, 0],
        )

    def thermalise(self, frame: Frame) -> Frame:
        """Returns a frame that obeys the constraints, with new velocities."""
        self.place(frame, constrain=True)
        self.context.setVelocitiesToTemperature(self._conditions.temperature, self._seed())
        return self.frame()

    def energy(self, group: int | None = None) -> float:
        """Returns the present potential energy of one force group, or of all."""
        state = self.context.getState(getEnergy=True, groups=-1 if group is None else 1 << group)
        return float(state.getPotentialEnergy()._value)

    def advance(self, frame: Frame, n_steps: int) -> Frame:
        """Runs dynamics. If that blows up, it starts again with new velocities and shorter steps.

        Raises:
            SimulationError: If every attempt fails.
        """
        for attempt in range(_N_ATTEMPTS):
            cause = "the atoms flew apart"
            try:
                frame = self.thermalise(frame) if attempt else frame
                self.place(frame)
                self.context.setVelocities(frame.velocities)
                self._integrator.setStepSize(self._conditions.timestep / 2**attempt)
                self._integrator.step(n_steps * 2**attempt)
                if np.abs((result := self.frame()).velocities).max() < _FASTEST_ATOM:
                    return result
            except openmm.OpenMMException as error:
                cause = str(error).partition("  For more")[0].rstrip(".")
            self.n_retries += 1
        raise SimulationError(f"its simulation failed {_N_ATTEMPTS} times in a row: {cause}.")
