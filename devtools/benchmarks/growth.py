"""How the time and memory of whole processes grow with their input, and fall with a second core."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openmm
from datasets import read_charges

from openff_ml.text_files import read_text

_INDUSTRY = "molecules/industry-benchmark-v1.1.smi.gz"
_EVALUATE = """
import sys, numpy as np, openff_ani
n_conformers, n_waters = map(int, sys.argv[1:])
side = int(np.ceil(n_waters ** (1 / 3)))
sites = 3.1 * np.array(list(np.ndindex(side, side, side)))[:n_waters, None]
x = (sites + [[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]]).reshape(1, -1, 3)
openff_ani.load("ani8", "cpu").evaluate(np.tile([8, 1, 1], n_waters), x.repeat(n_conformers, 0))
"""
# A process starts with its parent's peak memory, so a small one must stand between.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
sys.exit(status)
"""
_FORCE_FIELD = """
import time
from openff.toolkit import ForceField
start = time.perf_counter()
from openff_gnncharges.toolkit import force_field_directories
force_field_directories()
print(f"our entry point adds {1000 * (time.perf_counter() - start):.0f} ms to ForceField(...)")
"""


class _Cost(NamedTuple):
    seconds: float
    megabytes: float
    core_seconds: float


def growth(data: Path) -> None:
    """Prints what ten times the input costs, in one process."""
    subprocess.run([sys.executable, "-c", _FORCE_FIELD], check=True)
    lines = read_text(data / "proteins/ubiquitin-1D3Z.pdb").splitlines(keepends=True)
    chain = "".join(line for line in lines if line.startswith("ATOM")) + "TER\n"
    industry, ligands = read_text(data / _INDUSTRY).splitlines(), _ligands(data)
    with tempfile.TemporaryDirectory() as folder:
        costs: dict[str, list[_Cost]] = {}
        for n in (1, 10):
            Path(folder, "a.pdb").write_text(8 * n * chain)
            Path(folder, "a.smi").write_text("\n".join(industry[:: 10 // n]))
            charges = ("openff-ml", "charges", "--workers", "1", "-o", "out.sdf")
            evaluate = (sys.executable, "-c", _EVALUATE)
            for name, command in {
                "charges, from 9,848 atoms of protein": (*charges, "a.pdb"),
                "charges, from 989 ligands": (*charges, "a.smi"),
                "evaluate, from 200 conformers of 30 atoms": (*evaluate, str(200 * n), "10"),
                "evaluate, from 1,500 atoms": (*evaluate, "1", str(500 * n)),
            }.items():
                costs.setdefault(name, []).append(_cost(command, folder))
        # Ligands differ so much that the small run is the mean of all ten pairs.
        fit = ("openff-ml", "parameterize", "--workers", "1", "-o")
        pairs = [_cost((*fit, f"pair{k}", *ligands[k::10]), folder) for k in range(10)]
        whole = _cost((*fit, "whole", *ligands), folder)
        costs["parameterize, from 2 ligands"] = [_Cost(*np.mean(pairs, axis=0)), whole]
    for name, (small, large) in costs.items():
        memory = f"{small.megabytes:.0f} to {large.megabytes:.0f} MB"
        print(f"{name}: {small.seconds:.1f} to {large.seconds:.1f} s, {memory}")


def cores(data: Path) -> None:
    """Prints the gain of two workers over one."""
    _compare_workers("charges", str(data.resolve() / _INDUSTRY), output="out.sdf")
    _compare_workers("parameterize", *_ligands(data))


def dynamics(data: Path) -> None:
    """Prints the same for set amounts of simulation, which also compares versions of OpenMM."""
    print(f"OpenMM {openmm.__version__}")
    _compare_workers("hydration", "CCCC", "CCO", "CC=O", "CCN", "--max-ns=0.1")
    # So narrow a prior lets nothing move, and the run ends with its first round.
    settings = ("max_boxes=12", "ns=0.04", "held_out=0", "prior_scale=0.001")
    table = str(data.resolve() / "properties/sage-train-v1.csv")
    _compare_workers("refit", "vdw", table, *(f"--set={setting}" for setting in settings))


def _compare_workers(*words: str, output: str = "out") -> None:
    costs = []
    for workers in "12":
        with tempfile.TemporaryDirectory() as folder:
            command = ("openff-ml", *words, "-o", output, "--workers", workers)
            costs.append(_cost(command, folder))
    one, two = (cost.seconds for cost in costs)
    # Unlike the gain, this does not move with a shared machine's speed between the two runs.
    busy = costs[1].core_seconds / two
    print(f"{words[0]}: {one:.1f} s and {two:.1f} s, {one / two:.2f}×, {busy:.2f} cores busy")


def _ligands(data: Path) -> list[str]:
    smiles = [row["mapped_smiles"] for row in read_charges(data / "charges/ligands-test.jsonl.gz")]
    return [smiles[k] for k in np.random.default_rng(1).permutation(len(smiles))[:20]]


def _cost(command: Sequence[str], folder: str) -> _Cost:
    """Runs a command. Its peak memory is in MB on Linux."""
    start, measured = time.perf_counter(), (sys.executable, "-c", _MEASURE, *command)
    result = subprocess.run(measured, cwd=folder, capture_output=True, text=True)
    *printed, usage = result.stdout.splitlines()
    # Our commands also fail if they left out a record, but then they have printed a summary.
    if result.returncode and not printed:
        raise RuntimeError(result.stderr)
    kilobytes, core_seconds = map(float, usage.split())
    return _Cost(time.perf_counter() - start, kilobytes / 1024, core_seconds)
