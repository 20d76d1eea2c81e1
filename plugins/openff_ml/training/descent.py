"""The one training loop: warm-up and linear decay, resumable from a checkpoint."""

import time
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from openff_ml.storage import load_arrays, save_arrays

_WARM_UP_STEPS = 200
_CHECKPOINT_INTERVAL_S = 60


class Objective(Protocol):
    """A model with its data. The batch of a step must depend on nothing but the step."""

    n_steps: int
    parameters: list[Tensor]
    optimisers: list[torch.optim.Optimizer]

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        ...


def descend(objective: Objective, checkpoint: Path, progress: str) -> None:
    """Trains the objective's parameters in place, continuing from the checkpoint if it exists."""
    torch.set_flush_denormal(True)
    groups = [group for optimiser in objective.optimisers for group in optimiser.param_groups]
    peaks = [group["lr"] for group in groups]
    first, n_steps = _restore(objective, checkpoint), objective.n_steps
    saved_at, losses = time.monotonic(), []
    bar = tqdm(range(first, n_steps), progress, n_steps, initial=first, mininterval=5, smoothing=0)
    for step in bar:
        for group, peak in zip(groups, peaks, strict=True):
            group["lr"] = peak * min((step + 1) / _WARM_UP_STEPS, 1 - step / n_steps)
        loss = objective.loss(step)
        if not loss.isfinite():
            raise FloatingPointError(f"{progress}: the loss is not finite at step {step}")
        loss.backward()
        for optimiser in objective.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.item())
        if step + 1 == n_steps or time.monotonic() - saved_at > _CHECKPOINT_INTERVAL_S:
            _save(objective, checkpoint, step + 1)
            bar.set_postfix(loss=np.mean(losses))
            saved_at, losses = time.monotonic(), []


def _states(objective: Objective) -> list[dict[str, Tensor]]:
    """Returns the optimisers' own record of each parameter."""
    owners = {
        p: o for o in objective.optimisers for group in o.param_groups for p in group["params"]
    }
    return [owners[parameter].state[parameter] for parameter in objective.parameters]


def _save(objective: Objective, checkpoint: Path, n_done: int) -> None:
    arrays = {"n_done": np.array(n_done)}
    for k, state in enumerate(_states(objective)):
        for name, value in {"value": objective.parameters[k], **state}.items():
            arrays[f"{k}.{name}"] = value.detach().numpy()
    save_arrays(checkpoint, arrays)


def _restore(objective: Objective, checkpoint: Path) -> int:
    """Loads a checkpoint, if there is one, and returns the number of steps that are done."""
    arrays, states = load_arrays(checkpoint) or {}, _states(objective)
    n_done = int(arrays.pop("n_done", 0))
    for key, array in arrays.items():
        k, name = key.split(".")
        if name == "value":
            objective.parameters[int(k)].data.copy_(torch.from_numpy(array))
        else:
            states[int(k)][name] = torch.tensor(array)
    return n_done
