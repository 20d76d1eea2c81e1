"""Prints variance × cost for plain fixed windows with openmmtools, and for us, on one core."""

import resource
import time
from pathlib import Path

import numpy as np
import openmm
from datasets import run_one_of
from openff.toolkit import Molecule, Quantity, Topology
from openmmtools import alchemy

from openff_gnncharges import with_charge_method
from openff_ml import HydrationSettings, hydrate
from openff_ml.hydration.analysis import Samples, estimate
from openff_ml.jobs import Runner
from openff_ml.simulation.engine import GAS_CONSTANT, Conditions, Simulation
from openff_ml.simulation.packing import condense, scatter
from openff_ml.simulation.platforms import fastest_platform, one_core
from openff_ml.simulation.systems import BuildSystem, load_system

_SOLUTE, _WATER = "COC", ("O", 230)  # the fewest that a cutoff of 0.9 nm allows
_STERICS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_WINDOWS = [*((s, 0) for s in _STERICS), *((1, e) for e in (0, 0.25, 0.5, 0.75, 1))]
_N_SAMPLES, _STEPS_A_SAMPLE = 70, 250
_KT = GAS_CONSTANT * 298.15


def variance(data: Path, runner: Runner) -> None:
    """Gives the peer a small box, 4 fs steps and our analysis, and does not count its gas leg."""
    began = resource.getrusage(resource.RUSAGE_CHILDREN)
    settings = HydrationSettings(uncertainty=0.15, seed=time.time_ns() % 2**31)
    (ours,) = hydrate(_SOLUTE, runner.cache / "beside-peer", settings, workers=1).molecules
    cost = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(began[:2])
    print(
        f"ours: ± {ours['uncertainty']:.3f} in {cost:.0f} s: {ours['uncertainty'] ** 2 * cost:.2f}"
    )
    error, cost = _fixed_windows()
    print(f"peer: ± {error:.3f} in {cost:.0f} s: {error**2 * cost:.2f}")


@one_core()
def _fixed_windows() -> tuple[float, float]:
    force_field, rng = with_charge_method(HydrationSettings.force_field), np.random.default_rng(0)
    solute, water = (Molecule.from_smiles(smiles) for smiles in (_SOLUTE, _WATER[0]))
    topology = Topology.from_molecules([solute, *[water] * _WATER[1]])
    topology.box_vectors = Quantity(1.92 * np.eye(3), "nanometer")
    plain = force_field.create_interchange(topology).to_openmm_system(hydrogen_mass=3.0)
    plain.addForce(openmm.MonteCarloBarostat(1.01325, 298.15))
    region = alchemy.AlchemicalRegion(alchemical_atoms=range(solute.n_atoms))
    # As in YANK: otherwise each change of state would integrate the correction again.
    factory = alchemy.AbsoluteAlchemicalFactory(disable_alchemical_dispersion_correction=True)
    integrator = openmm.LangevinMiddleIntegrator(298.15, 1, 0.004)
    system = factory.create_alchemical_system(plain, region)
    context = openmm.Context(system, integrator, *fastest_platform())

    xml = BuildSystem(force_field.to_string(), ((_SOLUTE, 1), _WATER), 1.92).run()["system"]
    positions, edge = scatter([(_SOLUTE, 1), _WATER], rng)
    packer = Simulation(load_system(xml), Conditions(298.15, 1.01325, 0.004, 0.9), rng)
    frame = condense(packer, positions, edge, [(_SOLUTE, 1), _WATER], 2000)
    context.setPeriodicBoxVectors(*(frame.edge * np.eye(3)))
    context.setPositions(frame.positions)
    context.setVelocitiesToTemperature(298.15, 1)

    def energy(window: tuple[float, float]) -> float:
        context.setParameter("lambda_sterics", window[0])
        context.setParameter("lambda_electrostatics", window[1])
        return float(context.getState(getEnergy=True).getPotentialEnergy()._value / _KT)

    began, n = time.process_time(), len(_WINDOWS)
    reduced = np.empty((_N_SAMPLES, n, n))
    for state in reversed(range(n)):
        for sample in range(_N_SAMPLES):
            own = energy(_WINDOWS[state])
            integrator.step(_STEPS_A_SAMPLE)
            reduced[sample, state] = [energy(window) - own for window in _WINDOWS]
        reduced[:, state] -= reduced[:, state, [state]]
    samples = Samples(reduced, np.zeros(_N_SAMPLES), np.tile(np.arange(n), (_N_SAMPLES, 1)))
    return estimate(samples.equilibrated()).error * _KT / 4.184, time.process_time() - began


if __name__ == "__main__":
    run_one_of(__doc__, variance)
