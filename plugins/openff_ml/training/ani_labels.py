"""Labels sampled conformers with a potential, and reads users' own labels."""

import dataclasses
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from openff_ani.devices import choose_device
from openff_ani.training.dataset import Sample, pack, unpack
from openff_ani.training.molecules import ELEMENTS
from openff_ani.units import KCAL_PER_EV
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, batches
from openff_ml.references import Reference
from openff_ml.storage import Arrays
from openff_ml.text_files import read_text

_SAMPLES_PER_JOB = {"cpu": 100, "cuda": 10_000}
_LARGEST_FORCE = 2000.0  # kcal/mol/Å; no dynamics comes near, and a teacher may be wrong there
_LARGEST_LABELLED = 200  # atoms


@dataclass(frozen=True)
class LabelConformers:
    """Computes the energies and forces of packed samples."""

    samples: Arrays
    reference: Reference

    def run(self) -> Arrays:
        """Returns packed samples, less the conformers that failed."""
        potential: Any = self.reference.load()
        samples = list(unpack(self.samples))
        if hasattr(potential, "evaluate_many"):
            results = potential.evaluate_many([(s.numbers, s.coordinates) for s in samples])
            labels = [result[:2] for result in results]
        else:
            labels = [_one_by_one(potential, sample) for sample in samples]
        labelled = (
            sample._replace(energies=energies, forces=forces.astype(np.float32))
            for sample, (energies, forces) in zip(samples, labels, strict=True)
        )
        sound = (s.take(np.abs(s.forces).max((1, 2)) < _LARGEST_FORCE) for s in labelled)
        return pack([sample for sample in sound if len(sample.energies)])


def _one_by_one(potential: Any, sample: Sample) -> tuple[Any, Any]:
    energies, forces = np.zeros(len(sample.coordinates)), np.full_like(sample.coordinates, np.nan)
    for k, conformer in enumerate(sample.coordinates):
        try:
            (energies[k],), (forces[k],) = potential.evaluate(sample.numbers, conformer[None])[:2]
        except ValueError:  # no self-consistent field
            continue
    return energies, forces


def label_conformers(samples: Sequence[Sample], name: str, runner: Runner) -> list[Sample]:
    """Labels samples with the potential of a name: see `Reference.find`."""
    reference, size = Reference.find(name), 1
    if hasattr(reference.load(), "evaluate_many"):
        device = "cpu" if runner.scheduler else choose_device().type
        size = _SAMPLES_PER_JOB[device]
        if device == "cuda":
            runner = dataclasses.replace(runner, workers=1)
    jobs = [LabelConformers(pack(batch), reference) for batch in batches(samples, size)]
    return [sample for result in runner.run(jobs, "Labelling") for sample in unpack(result)]


def read_labelled(path: Path) -> list[Sample]:
    """Reads extended XYZ, with energies in eV and forces in eV/Å. Bad frames are named and skipped.

    Frames with the same atoms in the same order are conformers of one molecule.
    """
    try:
        import ase.io
    except ModuleNotFoundError:
        raise InputError("Reading labels needs ASE: conda install -c conda-forge ase") from None
    # ASE would take a blank line between frames for the end of the file.
    lines, frames = read_text(path).splitlines(), []
    groups: dict[tuple[int, ...], list[Any]] = {}
    start = 0
    while start < len(lines):
        if not (count := lines[start].strip()):
            start += 1
            continue
        if not count.isdecimal():
            raise InputError(f"{path}, line {start + 1}: expected the number of atoms of a frame.")
        frames.append((start + 1, lines[start : start + int(count) + 2]))
        start += int(count) + 2
    for number, (line, block) in enumerate(frames, 1):
        try:
            atoms: Any = ase.io.read(io.StringIO("\n".join(block) + "\n"), format="extxyz")
            groups.setdefault(tuple(atoms.numbers.tolist()), []).append(_check_frame(atoms))
        except (ValueError, RuntimeError, OSError, KeyError, IndexError) as error:
            print(f"skipped: {path}, frame {number}, line {line}: {error}", file=sys.stderr)
    if not any(groups.values()):
        raise InputError(f"{path}: it has no frame with an energy and forces that can be used.")
    return [
        Sample(
            # The formula stands in for the InChIKey, to keep isomers on one side of the split.
            "".join(f"{numbers.count(z):x}" for z in ELEMENTS),
            np.array(numbers, dtype=np.int8),
            np.array([x for x, _, _ in rows], dtype=np.float32),
            np.array([energy for _, energy, _ in rows]) * KCAL_PER_EV,
            np.array([forces for _, _, forces in rows], dtype=np.float32) * np.float32(KCAL_PER_EV),
        )
        for numbers, rows in groups.items()
        if rows
    ]


def _check_frame(atoms: Any) -> tuple[Any, float, Any]:
    if others := {atom.symbol for atom in atoms if atom.number not in ELEMENTS}:
        raise ValueError(
            f"it has {', '.join(sorted(others))}, and ANI models know H C N O S F Cl P."
        )
    if atoms.pbc.any() or len(atoms) > _LARGEST_LABELLED:
        raise ValueError(f"it is periodic, or over the limit of {_LARGEST_LABELLED} atoms.")
    results = getattr(atoms.calc, "results", {})
    if atoms.numbers.sum() % 2 or atoms.info.get("charge") or np.any(results.get("charge", 0)):
        raise ValueError("it is an ion or a radical, and ANI models know only neutral molecules.")
    if not {"energy", "forces"} <= set(results):
        raise ValueError("it needs energy= in its second line, and forces among its Properties.")
    if not all(
        np.isfinite(x).all() for x in (atoms.positions, results["energy"], results["forces"])
    ):
        raise ValueError("it has a value that is not a finite number.")
    return atoms.positions, results["energy"], results["forces"]
