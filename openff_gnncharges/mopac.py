"""Runs MOPAC."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# ITRY gives up on the self-consistent fields of some polyions, which can oscillate for minutes.
_KEYWORDS = "ITRY=60 XYZ NOMM GEO-OK NOSYM THREADS=1 AUX(PRECISION=4,COMP,MOS=-99)"
_TIME_LIMIT_S = 120


def run_mopac(
    keywords: str, symbols: Sequence[str], coordinates: NDArray[Any], *fields: str
) -> list[NDArray[np.float64]]:
    """Returns some flat arrays from the AUX file of a job on ``(n_atoms, 3)`` coordinates in Å.

    Raises:
        ValueError: If the calculation fails.
    """
    program = shutil.which("mopac")
    if program is None:
        raise FileNotFoundError("AM1 and PM7 need MOPAC: conda install -c conda-forge mopac")
    lines = [f"{keywords} {_KEYWORDS}", "", ""]
    for symbol, (x, y, z) in zip(symbols, coordinates, strict=True):
        lines.append(f"{symbol} {x:.5f} 1 {y:.5f} 1 {z:.5f} 1")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.mop").write_text("\n".join(lines) + "\n")
        try:
            subprocess.run(
                [program, "job.mop"],
                cwd=folder,
                capture_output=True,
                timeout=_TIME_LIMIT_S,
                check=True,
            )
            output = Path(folder, "job.aux").read_text()
        except (subprocess.SubprocessError, FileNotFoundError) as error:
            raise ValueError(f"MOPAC failed: {error}") from error
    return [_read_array(output, field) for field in fields]


def _read_array(output: str, name: str) -> NDArray[np.float64]:
    found = re.search(rf"^ {name}[:[][^=]*=([-+.\dD\s]+)$", output, re.MULTILINE)
    if found is None:
        raise ValueError("MOPAC did not converge")
    return np.array(found[1].replace("D", "E").split(), dtype=np.float64)
