"""Kills each long command at random moments, and checks what running it again then gives."""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from openff_ml.text_files import read_text

_N_KILLS = 4
_LONGEST_DELAY = 0.1  # of a calm run's time
_POLL_S = 0.02
_LIQUIDS = """Temperature (K),Pressure (kPa),Component 1,Mole Fraction 1,Density Value (g / ml)
298.15,101.325,ClC(Cl)(Cl)Cl,1,1.584
298.15,101.325,ClCCl,1,1.318
"""
_MOLECULES = "CCO CCCO CCOC CC(C)O COC=O CCC=O OCCO CC(C)=O CCCC CCC(=O)O COCOC CC(O)C=O"
_LIGANDS = "CC(=O)Nc1ccc(O)cc1 CC(=O)Oc1ccccc1C(=O)O CS(=O)(=O)Nc1ccccc1 CCOC(=O)c1cccs1"

# Each command, and the results that must not depend on how often it was stopped.
_CASES = {
    "parameterize": (f"parameterize {_LIGANDS}", "force-field.offxml"),
    "hydration": ("hydration C CO --max-ns 0.1", "hydration.csv"),
    "refit vdw": (
        "refit vdw liquids.csv --set=held_out=0 --set=ns=0.05 --set=max_rounds=2",
        "force-field.offxml",
    ),
    "refit valence": ("refit valence scans.sdf --scan FCCF --scan CSSC", "force-field.offxml"),
    "benchmark torsions": ("benchmark torsions scans.sdf", "benchmark.csv"),
    "train charges": (
        "train charges molecules.smi --set=n_steps=100 --set=width=32 --set=n_esps=6 "
        "--set=geometry=mmff",
        "*/*.safetensors",
    ),
    "train ani": (
        "train ani molecules.smi --reference ani8 --set=n_draws=40 --set=n_guided_draws=20 "
        "--set=n_steps=60 --set=batch_molecules=4",
        "model/*.safetensors",
    ),
}


def check(name: str, folder: Path, rng: np.random.Generator) -> bool:
    """Runs a case once in peace and once with kills, and says whether all was well."""
    words, pattern = _CASES[name]
    calm, killed = (folder / f"{name}, {kind}" for kind in ("calm", "killed"))
    start = time.perf_counter()
    _finishes(words, calm, None)
    seconds, n_kills, finished = time.perf_counter() - start, 0, dict[Path, int]()
    # Time alone would put most kills in the start-up, so each waits for some jobs to finish.
    for n_jobs in np.sort(rng.integers(len(_stamps(calm)) + 1, size=_N_KILLS)):
        n_kills += not _finishes(words, killed, (n_jobs, rng.uniform(0, _LONGEST_DELAY) * seconds))
        finished = _stamps(killed) | finished
    _finishes(words, killed, None)
    stamps = _stamps(killed)
    n_redone = sum(stamps[path] != stamp for path, stamp in finished.items())
    n_redone += len(stamps) - len(_stamps(calm))
    results = [[path.read_bytes() for path in sorted(run.glob(pattern))] for run in (calm, killed)]
    is_same = bool(results[0]) and results[0] == results[1]
    print(
        f"{name}: {seconds:.0f} s, {n_kills} kills with {len(finished)} of {len(stamps)} jobs "
        f"finished, {n_redone} redone, {'the same' if is_same else 'a DIFFERENT'} result"
    )
    return is_same and not n_redone


def _stamps(output: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in output.glob("cache/[!.]*.npz")}


def _finishes(words: str, output: Path, moment: tuple[int, float] | None) -> bool:
    """Runs a command. At a moment, some seconds after so many jobs, it and its workers die."""
    with tempfile.TemporaryFile("w+") as log:
        command = ["openff-ml", *words.split(), "-o", output.name]
        process = subprocess.Popen(
            command, cwd=output.parent, stdout=log, stderr=log, start_new_session=True
        )
        if moment:
            while process.poll() is None and len(_stamps(output)) < moment[0]:
                time.sleep(_POLL_S)
            try:
                process.wait(moment[1])
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        if process.wait() > 0:
            log.seek(0)
            raise SystemExit(log.read())
    return not process.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", action="append", choices=_CASES, metavar="COMMAND")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        records = read_text(options.data / "qm/sage-train-torsions.sdf.gz").split("$$$$")
        scans = "$$$$".join(records[:960])
        inputs = {"liquids.csv": _LIQUIDS, "molecules.smi": _MOLECULES.replace(" ", "\n")}
        for file, text in (inputs | {"scans.sdf": scans}).items():
            Path(place, file).write_text(text)
        generator = np.random.default_rng(options.seed)
        passed = [check(case, Path(place), generator) for case in options.only or _CASES]
    raise SystemExit(not all(passed))
