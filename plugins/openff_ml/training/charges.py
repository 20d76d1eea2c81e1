"""Trains a charge network: curate, label with AM1, add the original BCCs, and fit."""

import dataclasses
import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem, rdBase
from tqdm import tqdm

from openff_gnncharges.domain import bond_types, check_domain
from openff_gnncharges.features import featurise
from openff_gnncharges.graph import to_graph
from openff_gnncharges.model import ChargeModel
from openff_gnncharges.training.am1 import symmetrise
from openff_gnncharges.training.bcc import bond_corrections
from openff_gnncharges.training.fitting import ChargeObjective, Example, FitSettings
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, fingerprint
from openff_ml.readers import from_smiles, read_text
from openff_ml.storage import claim, write_files
from openff_ml.training.charge_labels import curate, label_am1, read_labels, write_labels
from openff_ml.training.descent import descend
from openff_ml.training.settings import ChargeRecipe

_MOPAC = "MOPAC AM1 + BCCs"
_HELD_OUT_ONE_IN = 10
_FEWEST_SIGHTINGS = 5  # molecules with a kind of bond, for the model to accept it
_FULL_WEIGHT_ATOMS = 25  # larger table entries are drawn less often, or peptides would dominate

_Labelled = tuple[Chem.Mol, NDArray[np.float64]]


def train_charges(
    smiles: Sequence[str],
    excluded: frozenset[str],
    tables: Sequence[Path],
    known: Path | None,
    recipe: ChargeRecipe,
    directory: Path,
    workers: int | None,
) -> dict[str, Any]:
    """Writes ``directory/model`` and ``directory/am1-labels.npz``, and returns validation errors.

    Args:
        smiles: The molecules to choose from.
        excluded: The first InChIKey blocks of molecules never to train or validate on.
        tables: Files of JSON lines, each with ``mapped_smiles`` and AM1-BCC ``charges``.
        known: An earlier run's AM1 labels, which are not computed again.
        recipe: The size of the run.
        directory: The folder for the model, and for all that a second run would resume from.
        workers: The number of processes.
    """
    runner = Runner(directory / "cache", workers)
    with claim(directory):
        chosen = curate(smiles, excluded, runner)[: recipe.n_molecules]
        am1 = read_labels(known, chosen) if known else {}
        am1 |= label_am1([s for s in chosen if s not in am1], runner)
        write_labels(directory / "am1-labels.npz", am1)
        # Reading back rounds new and known labels alike, so that both give the same model.
        sources = {_MOPAC: _add_bccs(read_labels(directory / "am1-labels.npz", chosen))}
        sources |= {path.name: _read_table(path) for path in tables}
        training, validation, known_bonds = _featurise(sources, excluded)

        settings = FitSettings(recipe.n_steps)
        digest = hashlib.sha256(f"{recipe.seed} {fingerprint(settings)}".encode())
        for example in training:
            digest.update(example.charges.tobytes() + example.features.atoms.tobytes())
        objective = ChargeObjective(training, settings, recipe.seed)
        descend(objective, runner.cache / f"network-{digest.hexdigest()[:32]}.npz", "Training")

        model = ChargeModel({name: t.detach().numpy() for name, t in objective.weights.items()}, {})
        errors = {name: _validate(model, examples) for name, examples in validation.items()}
        card = {
            "name": "model",
            "labels": list(sources),
            "training": {
                "molecules": len(training),
                **dataclasses.asdict(recipe),
                **dataclasses.asdict(settings),
            },
            "validation": errors,
            "bond_types": " ".join(sorted(known_bonds)),
        }
        files = dataclasses.replace(model, card=card).serialise()
        write_files({directory / "model" / name: contents for name, contents in files.items()})
    return errors


def _add_bccs(am1: Mapping[str, NDArray[np.float64]]) -> Iterator[_Labelled]:
    for smiles, charges in am1.items():
        molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
        try:
            yield molecule, charges + bond_corrections(molecule)
        except ValueError:  # AM1-BCC itself does not cover this molecule
            continue


def _read_table(path: Path) -> Iterator[_Labelled]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            molecule, charges = (
                from_smiles(row["mapped_smiles"]),
                np.array(row["charges"], dtype=float),
            )
            if charges.shape != (molecule.GetNumAtoms(),):
                raise ValueError("it needs one charge for each atom")
            if not abs(charges.sum() - Chem.GetFormalCharge(molecule)) < 0.02:
                raise ValueError("its charges do not sum to its formal charge")
        except (ValueError, KeyError, TypeError) as error:
            tqdm.write(f"skipped: {path}, line {number}: {error}")
            continue
        yield molecule, charges


def _featurise(
    sources: Mapping[str, Iterator[_Labelled]], excluded: frozenset[str]
) -> tuple[list[Example], dict[str, list[Example]], list[str]]:
    """Returns the training examples, each source's validation examples, and the known bonds."""
    training: list[Example] = []
    validation: dict[str, list[Example]] = {}
    sightings: Counter[str] = Counter()
    for name, rows in sources.items():
        for molecule, charges in tqdm(rows, name, mininterval=5):
            with rdBase.BlockLogs():
                skeleton = Chem.MolToInchiKey(molecule)[:14]
            if skeleton in excluded:
                continue
            graph = to_graph(molecule)
            kinds = frozenset(bond_types(graph))
            try:
                check_domain(graph, kinds, name)
                features = featurise(graph)
            except ValueError:  # another element, or a radical
                continue
            weight = 1.0 if name == _MOPAC else min(1.0, (_FULL_WEIGHT_ATOMS / len(charges)) ** 2)
            example = Example(features, symmetrise(molecule, charges), weight)
            if zlib.crc32(skeleton.encode()) % _HELD_OUT_ONE_IN == 0:
                validation.setdefault(name, []).append(example)
            else:
                training.append(example)
                sightings.update(kinds)
    if not training:
        raise InputError("No molecule is left to train on.")
    return training, validation, [kind for kind, n in sightings.items() if n >= _FEWEST_SIGHTINGS]


def _validate(model: ChargeModel, examples: Sequence[Example]) -> dict[str, float]:
    errors = np.concatenate([model.predict([e.features])[0] - e.charges for e in examples])
    return {"molecules": len(examples), "rmse_e": round(float(np.sqrt(np.mean(errors**2))), 4)}
