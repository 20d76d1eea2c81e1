"""The one training loop: Adam with warm-up and linear decay, resumable from a checkpoint."""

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
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Objective(Protocol):
    """A model with its data. The batch of a step must depend on nothing but the step."""

    n_steps: int
    parameters: list[Tensor]
    learning_rates: list[float]

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        ...


def descend(objective: Objective, checkpoint: Path, progress: str) -> None:
    """Trains the objective's parameters in place, continuing from the checkpoint if it exists."""
    torch.set_flush_denormal(True)
    parameters = objective.parameters
    optimiser = torch.optim.Adam(
        [{"params": [p]} for p in parameters], betas=(0.9, 0.99), fused=True
    )
    first = 0
    if saved := load_arrays(checkpoint):
        first = int(saved["n_done"])
        for k, parameter in enumerate(parameters):
            parameter.data.copy_(torch.from_numpy(saved[f"{k}.value"]))
            if f"{k}.step" in saved:
                optimiser.state[parameter] = {m: torch.tensor(saved[f"{k}.{m}"]) for m in _MOMENTS}

    saved_at, losses = time.monotonic(), []
    n_steps = objective.n_steps
    bar = tqdm(range(first, n_steps), progress, n_steps, initial=first, mininterval=5, smoothing=0)
    for step in bar:
        share = min((step + 1) / _WARM_UP_STEPS, 1 - step / n_steps)
        for group, rate in zip(optimiser.param_groups, objective.learning_rates, strict=True):
            group["lr"] = rate * share
        optimiser.zero_grad()
        loss = objective.loss(step)
        if not loss.isfinite():
            raise FloatingPointError(f"{progress}: the loss is not finite at step {step}")
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

        if step + 1 == n_steps or time.monotonic() - saved_at > _CHECKPOINT_INTERVAL_S:
            arrays = {"n_done": np.array(step + 1)}
            for k, parameter in enumerate(parameters):
                for name, value in {"value": parameter, **optimiser.state[parameter]}.items():
                    arrays[f"{k}.{name}"] = value.detach().numpy()
            save_arrays(checkpoint, arrays)
            bar.set_postfix(loss=np.mean(losses))
            saved_at, losses = time.monotonic(), []
