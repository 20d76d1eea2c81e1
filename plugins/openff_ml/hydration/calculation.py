"""One molecule's calculation, as a chain of jobs that goes on until it is precise enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from openff_ani.units import KJ_PER_KCAL
from openff_ml.hydration.analysis import Estimate, Samples, estimate
from openff_ml.hydration.blending import N_ENDS, count_blends
from openff_ml.hydration.exchange import STEPS_A_ROUND, count_turns
from openff_ml.hydration.planning import Plan, guessed_isomer
from openff_ml.hydration.settings import HydrationSettings
from openff_ml.hydration.stages import Exchange, Isolate, Solvate, Survey
from openff_ml.jobs import Chain
from openff_ml.readers import from_smiles
from openff_ml.simulation.engine import Conditions, only_frames
from openff_ml.simulation.packing import liquid_edge
from openff_ml.simulation.systems import BuildSystem, load_system, particle_table
from openff_ml.storage import Arrays

_ROUNDS_A_JOB = 40
_FEWEST_ROUNDS = 120  # a shorter run cannot see its slow motions, and so underrates its error
_FEWEST_BLENDING_ROUNDS = 80
_LEAST_OVERLAP = 0.02
_CHANGE_SHARE = 0.6  # of the target, for the error that a perturbation adds
_NS_A_CONFORMER = 0.1  # where no bond is seen to turn, so that the run still ends
_N_CHECKPOINTS = 6

Progress = Callable[[float, float], None]
"""Is told the value and the error so far, in kcal/mol."""


@dataclass(frozen=True)
class Calculation:
    """What is needed to decouple a solute, or to perturb it. Force fields are XML."""

    plan: Plan
    force_field: str
    settings: HydrationSettings
    progress: Progress

    def decouple(self) -> Chain[dict[str, Any]]:
        """Returns the solvation free energy, as a molecule of ``hydration.json`` has it."""
        system = (yield self._build(self.force_field))["system"]
        start = yield self._solvate(system, 0)
        fewest = _FEWEST_ROUNDS * self.plan.solvent.slowness
        target = self.settings.uncertainty
        leg = yield from self._converge((system,), start, target, fewest, 1, self.progress)
        return self._describe(system, start, leg["dg"], leg["uncertainty"], {"solution": leg})

    def perturb(self, force_field: str, earlier: dict[str, Any]) -> Chain[dict[str, Any]]:
        """Returns the same from what another force field gave, and the change in both phases."""
        ends = (force_field, self.force_field)
        wet, dry = [], []
        for text in ends:
            wet.append((yield self._build(text))["system"])
            dry.append((yield BuildSystem(text, ((self.plan.solute, 1),), None))["system"])
        target, fewest = _CHANGE_SHARE * self.settings.uncertainty, _FEWEST_BLENDING_ROUNDS
        start = yield Isolate(tuple(dry), *self._common(2))
        survey = yield Survey(tuple(dry), *self._common(5), only_frames(start))
        frames = yield from self._space(tuple(dry), start, 3)
        gas = yield from self._converge(tuple(dry), frames, target / 3, fewest, 3, None)

        def show(value: float, error: float) -> None:
            errors = (earlier["uncertainty"], gas["uncertainty"], error)
            self.progress(earlier["dg"] + value - gas["dg"], math.hypot(*errors))

        start = yield self._solvate(wet[0], N_ENDS)
        frames = yield from self._space(tuple(wet), start, 4)
        target, fewest = target * math.sqrt(8 / 9), fewest * self.plan.solvent.slowness
        solution = yield from self._converge(
            tuple(wet), frames, target, fewest, 4, show, float(survey["variance"])
        )
        change = solution["dg"] - gas["dg"]
        error = math.hypot(solution["uncertainty"], gas["uncertainty"])
        total = (earlier["dg"] + change, math.hypot(earlier["uncertainty"], error))
        result = self._describe(wet[1], start, *total, {"solution": solution, "gas": gas})
        if earlier["doubts"]:
            result["doubts"].append("The calculation that it starts from is unconverged.")
        return result | {"change": round(change, 3), "change_uncertainty": round(error, 3)}

    def _build(self, force_field: str) -> BuildSystem:
        solvent = (self.plan.solvent.smiles, self.plan.n_solvent)
        components = ((self.plan.solute, 1), solvent)
        # OpenMM sizes its PME grid by this edge.
        return BuildSystem(force_field, components, liquid_edge([solvent]))

    def _common(self, *seed: int) -> tuple[str, Conditions, tuple[int, ...]]:
        return self.plan.solute, self.plan.solvent.conditions, (*self.plan.seed, *seed)

    def _solvate(self, system: Any, n_coupled: int) -> Solvate:
        solvent = (self.plan.solvent.smiles, self.plan.n_solvent)
        return Solvate((system,), *self._common(0, n_coupled), solvent, n_coupled)

    def _pace(self, start: Arrays) -> tuple[float, int]:
        """Returns the ns in a round of some replicas, and the most rounds that they may run."""
        ps = len(start["edges"]) * STEPS_A_ROUND * self.plan.solvent.conditions.timestep
        return ps / 1000, max(int(self.settings.max_ns / (ps / 1000)), 4)

    def _exchange(self, systems: tuple[Any, ...], last: Arrays, stream: int, done: int) -> Exchange:
        n_rounds = min(_ROUNDS_A_JOB, self._pace(last)[1] - _ROUNDS_A_JOB * done)
        return Exchange(systems, *self._common(stream, done), only_frames(last), n_rounds)

    def _space(self, systems: tuple[Any, ...], ends: Arrays, stream: int) -> Chain[Arrays]:
        """Tries a path's ends alone, and returns a frame for each state that it needs."""
        trial = yield self._exchange(systems, ends, stream, 0)
        if (n_states := count_blends(trial["reduced"])) == N_ENDS:
            return ends  # the trial then comes from the cache as the first job
        nearest = np.linspace(0, 1, n_states).round().astype(int)
        return {name: values[nearest] for name, values in only_frames(trial).items()}

    def _converge(
        self,
        systems: tuple[Any, ...],
        last: Arrays,
        target: float,
        fewest: int,
        stream: int,
        progress: Progress | None,
        conformer_variance: float = 0.0,
    ) -> Chain[dict[str, Any]]:
        kcal, (ns_a_round, most) = self.plan.solvent.conditions.kt / KJ_PER_KCAL, self._pace(last)
        pieces: list[Arrays] = []
        solute, turns = from_smiles(self.plan.solute), np.array(0)
        while True:
            before, last = last, (yield self._exchange(systems, last, stream, len(pieces)))
            pieces.append({name: last[name] for name in (*Samples._fields, "retries")})
            samples = Samples(*(np.concatenate([p[f] for p in pieces]) for f in Samples._fields))
            found, n_rounds = estimate(samples.equilibrated()), len(samples.reduced)
            if conformer_variance:
                # A replica that never leaves its conformer looks precise, so count the draws too.
                turns = turns + count_turns(solute, before, last)
                n_new = max(float(np.median(turns)), n_rounds * ns_a_round / _NS_A_CONFORMER)
                least = math.sqrt(conformer_variance / (len(last["edges"]) + n_new))
                found = found._replace(error=max(found.error, least))
            if progress:
                progress(kcal * found.value, kcal * found.error)
            is_settled = kcal * found.error <= target or found.least_overlap < _LEAST_OVERLAP
            if n_rounds >= most or (is_settled and n_rounds >= fewest):
                break
        return {
            "dg": round(kcal * found.value, 3),
            "uncertainty": round(kcal * found.error, 3),
            "dispersion_correction": round(kcal * found.correction, 3),
            "doubts": _doubts(found, target / kcal, n_rounds >= fewest),
            "ns": round(n_rounds * ns_a_round, 3),
            "retries": int(sum(piece["retries"] for piece in pieces)),
            "overlap": found.overlap.round(3).tolist(),
            "convergence": _convergence(samples.equilibrated(), kcal, ns_a_round),
        }

    def _describe(
        self, system: Any, start: Arrays, dg: float, error: float, legs: dict[str, Any]
    ) -> dict[str, Any]:
        n_atoms = from_smiles(self.plan.solute).GetNumAtoms()
        return {
            "smiles": self.plan.solute,
            "guessed_isomer": guessed_isomer(self.plan.solute),
            "dg": round(dg, 3),
            "uncertainty": round(error, 3),
            "doubts": list(dict.fromkeys(d for leg in legs.values() for d in leg.pop("doubts"))),
            "charges": particle_table(load_system(system))[:n_atoms, 0].round(5).tolist(),
            "n_solvent": self.plan.n_solvent,
            "box_nm": round(float(start["edges"][-1]), 2),
            "platform": str(start["platform"]),
            "legs": legs,
        }


def _doubts(found: Estimate, target: float, is_long_enough: bool) -> list[str]:
    if not is_long_enough:
        return ["The run was too short to trust, and so is its uncertainty. Raise max_ns."]
    if found.least_overlap < _LEAST_OVERLAP:
        return ["Two neighbouring states hardly overlap, so the value may be far off."]
    return ["It reached max_ns before the target uncertainty."] if found.error > target else []


def _convergence(samples: Samples, kcal: float, ns_a_round: float) -> dict[str, list[float]]:
    """Returns estimates from more and more of the first rounds, and of the last."""
    ends = np.linspace(0, len(samples.reduced), _N_CHECKPOINTS + 1).round().astype(int)
    ends = np.unique(ends[ends > 1])
    result = {"ns": (ends * ns_a_round).round(4).tolist()}
    for name, pieces in (("first", map(slice, ends)), ("last", (slice(-n, None) for n in ends))):
        found = kcal * np.array([estimate(samples.take(rounds))[:2] for rounds in pieces])
        result[name], result[f"{name}_uncertainty"] = found.T.round(3).tolist()
    return result
