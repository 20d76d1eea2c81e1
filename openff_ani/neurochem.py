"""Reads ANI ensembles in NeuroChem's format, such as the published ANI-1x and ANI-2x."""

import bz2
import re
from pathlib import Path

import numpy as np
import torch
from rdkit import Chem

from openff_ani.aev import Featurisation
from openff_ani.ensemble import Ensemble, Network

_CELU, _LINEAR = "9", "6"  # NeuroChem's codes for activation functions


def read_neurochem(folder: Path) -> Ensemble:
    """Reads the folder that holds the ``.params`` file."""
    (constants,) = folder.glob("*.params")
    values = dict(re.findall(r"^(\w+) *= *\[?([^\]\n]*)", constants.read_text(), re.MULTILINE))

    def numbers(key: str) -> list[float]:
        return [float(value) for value in values[key].split(",")]

    featurisation = Featurisation(
        radial_cutoff=float(values["Rcr"]),
        radial_eta=float(values["EtaR"]),
        radial_shifts=numbers("ShfR"),
        angular_cutoff=float(values["Rca"]),
        angular_eta=float(values["EtaA"]),
        angular_shifts=numbers("ShfA"),
        zeta=float(values["Zeta"]),
        angles=numbers("ShfZ"),
    )
    symbols = [symbol.strip() for symbol in values["Atyp"].split(",")]
    self_energies = dict(re.findall(r"(\w+),\d+=(\S+)", (folder / "sae_linfit.dat").read_text()))
    members = sorted(folder.glob("train*/networks"))
    return Ensemble(
        featurisation,
        tuple(Chem.GetPeriodicTable().GetAtomicNumber(symbol) for symbol in symbols),
        tuple(_read_network([m / f"ANN-{symbol}.nnf" for m in members]) for symbol in symbols),
        tuple(float(self_energies[symbol]) for symbol in symbols),
    )


def _read_network(paths: list[Path]) -> Network:
    layout = paths[0].read_bytes()
    activations = re.findall(
        r"activation=(\d+)", bz2.decompress(layout[layout.index(b"BZh") :]).decode()
    )
    if activations != [_CELU] * (len(activations) - 1) + [_LINEAR]:
        raise ValueError(f"{paths[0].name} uses an activation function other than CELU")

    def stack(suffix: str) -> torch.Tensor:
        return torch.from_numpy(np.stack([np.fromfile(f"{p}-{suffix}", "<f4") for p in paths]))

    layers = range(1, len(activations) + 1)
    biases = [stack(f"l{k}.bparam") for k in layers]
    weights = [
        stack(f"l{k}.wparam").view(*b.shape, -1) for k, b in zip(layers, biases, strict=True)
    ]
    return Network([weight.transpose(1, 2).contiguous() for weight in weights], biases)
