"""The one training loop: warm-up, linear decay and early stopping, resumable from a checkpoint."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from openff_ml.storage import Arrays, load_arrays, save_arrays

_WARM_UP_STEPS = 200
_CHECKPOINT_INTERVAL_S = 60
_N_VALIDATIONS = 20
# A GPU's TF32 products are several times as fast, and the last steps unlearn their rounding.
_EXACT_SHARE = 0.08


class Objective(Protocol):
    """A model with its data. The batch of a step must depend on nothing but the step."""

    n_steps: int
    parameters: list[Tensor]
    optimisers: list[torch.optim.Optimizer]

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        ...


class EarlyStopping(NamedTuple):
    """Keeps the parameters of the best of twenty evenly spaced validations.

    Attributes:
        error: Returns the validation error of the present parameters.
        patience: Training ends once so many validations in a row are no better.
    """

    error: Callable[[], float]
    patience: int


def descend(
    objective: Objective, checkpoint: Path, progress: str, stopping: EarlyStopping | None = None
) -> list[float]:
    """Trains the objective's parameters in place, continuing from the checkpoint if it exists.

    Returns:
        The validation errors.
    """
    run = _Run(objective, checkpoint)
    groups = [group for optimiser in objective.optimisers for group in optimiser.param_groups]
    peaks, n_steps = [group["lr"] for group in groups], objective.n_steps
    steps = range(run.n_done, n_steps)
    bar = tqdm(steps, progress, n_steps, initial=run.n_done, mininterval=5, smoothing=0)
    saved_at, losses = time.monotonic(), []
    had_tf32 = torch.backends.cuda.matmul.allow_tf32
    torch.set_flush_denormal(True)
    try:
        for step in bar:
            torch.backends.cuda.matmul.allow_tf32 = step < (1 - _EXACT_SHARE) * n_steps
            for group, peak in zip(groups, peaks, strict=True):
                group["lr"] = peak * min((step + 1) / _WARM_UP_STEPS, 1 - step / n_steps)
            loss = objective.loss(step)
            loss.backward()
            for optimiser in objective.optimisers:
                optimiser.step()
                optimiser.zero_grad()
            losses.append(loss.detach())  # reading it now would make a GPU wait at each step
            run.n_done = step + 1
            if stopping and run.n_done * _N_VALIDATIONS % n_steps < _N_VALIDATIONS:
                run.validate(stopping)
            if run.n_done == n_steps or time.monotonic() - saved_at > _CHECKPOINT_INTERVAL_S:
                if not math.isfinite(mean := torch.stack(losses).mean().item()):
                    raise FloatingPointError(f"{progress}: the loss is not finite by step {step}.")
                run.save()
                bar.set_postfix(loss=mean)
                saved_at, losses = time.monotonic(), []
            if run.n_done == n_steps:
                break
    finally:
        torch.backends.cuda.matmul.allow_tf32 = had_tf32
        torch.set_flush_denormal(False)
    return run.errors


class _Run:
    """How far training has come, and its checkpoint."""

    def __init__(self, objective: Objective, checkpoint: Path) -> None:
        self._objective, self._checkpoint = objective, checkpoint
        owners = {
            p: o for o in objective.optimisers for group in o.param_groups for p in group["params"]
        }
        self._states = [owners[parameter].state[parameter] for parameter in objective.parameters]
        self._best: dict[int, Tensor] = {}
        arrays = load_arrays(checkpoint) or {}
        self.n_done = int(arrays.pop("n_done", 0))
        self.errors: list[float] = arrays.pop("errors", np.zeros(0)).tolist()
        for key, array in arrays.items():
            number, name = key.split(".")
            parameter = objective.parameters[int(number)]
            value = torch.tensor(array, device=parameter.device)
            if name == "value":
                parameter.data.copy_(value)
            elif name == "best":
                self._best[int(number)] = value
            else:
                self._states[int(number)][name] = value

    def validate(self, stopping: EarlyStopping) -> None:
        parameters = self._objective.parameters
        self.errors.append(stopping.error())
        n_since_best = len(self.errors) - 1 - int(np.nanargmin([*self.errors, math.inf]))
        if n_since_best == 0:
            self._best = {k: parameter.detach().clone() for k, parameter in enumerate(parameters)}
        if n_since_best >= stopping.patience or self.n_done == self._objective.n_steps:
            self.n_done = self._objective.n_steps
            for k, value in self._best.items():
                parameters[k].data.copy_(value)

    def save(self) -> None:
        arrays: Arrays = {"n_done": np.array(self.n_done), "errors": np.array(self.errors)}
        for k, state in enumerate(self._states):
            best = {"best": self._best[k]} if self._best else {}
            for name, value in {"value": self._objective.parameters[k], **best, **state}.items():
                arrays[f"{k}.{name}"] = value.detach().cpu().numpy()
        save_arrays(self._checkpoint, arrays)
