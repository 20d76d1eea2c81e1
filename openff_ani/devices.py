"""Where torch computes."""

import torch


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """Returns the named device, or else CUDA if torch finds a GPU, or else the CPU."""
    chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("CUDA was asked for, but this build of torch finds no GPU.")
    return chosen
