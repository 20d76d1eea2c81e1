"""Turns labels into training and validation examples."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from openff_gnncharges.domain import SMALL_FRAGMENT, check_atoms
from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.features import Features, featurise
from openff_gnncharges.graph import Graph, to_graph
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.esp import Esp, EspFit, Floats, fit_esp
from openff_gnncharges.training.fitting import Example
from openff_gnncharges.training.resp import resp_charges
from openff_gnncharges.training.symmetry import symmetrise, symmetry_classes
from openff_ml.jobs import Runner, batches
from openff_ml.readers import from_smiles
from openff_ml.text_files import read_json_lines
from openff_ml.training.charge_labels import with_hydrogens
from openff_ml.training.esp_labels import EspLabel

_HELD_OUT_ONE_IN = 10
_FULL_WEIGHT_ATOMS = 25  # larger table entries are drawn less often, or peptides would dominate
_SMALL_WEIGHT = 4.0  # a small molecule has few atoms, and may be the only one of its kind


class Entry(NamedTuple):
    """A labelled molecule.

    Attributes:
        source: Where its labels come from.
        skeleton: The first block of its InChIKey.
        graph: The molecule.
        features: The network's input.
        charges: Its ``am1`` and ``am1bcc`` charges, or its ``resp`` ones, in e.
        weight: How often to draw it.
        esp: The potential behind RESP charges.
    """

    source: str
    skeleton: str
    graph: Graph
    features: Features
    charges: dict[str, Floats]
    weight: float = 1.0
    esp: EspFit | None = None

    @property
    def is_held_out(self) -> bool:
        """Whether it is for validation, which all molecules of its skeleton then are."""
        is_small = np.count_nonzero(self.features.numbers > 1) <= SMALL_FRAGMENT - 3
        return not is_small and zlib.crc32(self.skeleton.encode()) % _HELD_OUT_ONE_IN == 0

    def example(self, target: str) -> Example:
        """Returns what a network for one kind of charges is trained on."""
        is_small = len(self.features.numbers) <= SMALL_FRAGMENT
        weight = _SMALL_WEIGHT if is_small else self.weight
        return Example(self.features, self.charges[target], weight, self.esp)


def collect_entries(
    am1: Mapping[str, Floats],
    tables: Sequence[Path],
    esps: Mapping[str, EspLabel],
    records: Sequence[tuple[Chem.Mol, list[Esp]]],
    runner: Runner,
) -> list[Entry]:
    """Featurises all labelled molecules, leaving out those that no model could take.

    Args:
        am1: MOPAC's charges.
        tables: Files of JSON lines, each with ``mapped_smiles`` and AM1-BCC ``charges``.
        esps: Our own potentials.
        records: Potentials from elsewhere.
        runner: What runs the work.
    """
    calls: list[tuple[Any, ...]] = [(_from_am1, *item) for item in am1.items()]
    for path in tables:
        calls += [(_from_table, path.name, *row) for row in read_json_lines(path, _parse_row)]
    calls += [(_from_label, *item) for item in esps.items()]
    calls += [(_from_esp, "ESP records", molecule, fit_esp(found)) for molecule, found in records]
    results = runner.map(_make_entries, batches(calls, 500), "Featurising")
    return [entry for entries in results for entry in entries]


def collect_unlabelled(smiles: Sequence[str], runner: Runner) -> list[Entry]:
    """Featurises curated molecules whose only ``charges`` are the original ``bcc`` terms."""
    calls: list[tuple[Any, ...]] = [(_from_smiles, text) for text in smiles]
    results = runner.map(_make_entries, batches(calls, 500), "Featurising")
    return [entry for entries in results for entry in entries if not entry.is_held_out]


def _make_entries(calls: Iterable[tuple[Callable[..., Entry], ...]]) -> list[Entry]:
    entries = []
    for make, *arguments in calls:
        try:
            entry = make(*arguments)
        except UnsupportedMoleculeError:  # another element, a radical, or a bond without a BCC
            continue
        # Without the graph's cached lists, entries take a fraction of the memory.
        graph = Graph(entry.graph.numbers, entry.graph.formal_charges, entry.graph.bonds)
        entries.append(entry._replace(graph=graph))
    return entries


def _unlabelled(source: str, molecule: Chem.Mol) -> Entry:
    graph = to_graph(molecule)
    check_atoms(graph, source)
    features = featurise(graph)
    if features.fragments.any() or not graph.bonds:
        raise UnsupportedMoleculeError("it is not one molecule.")
    with rdBase.BlockLogs():
        return Entry(source, Chem.MolToInchiKey(molecule)[:14], graph, features, {})


def _from_smiles(smiles: str) -> Entry:
    molecule = with_hydrogens(smiles)
    entry = _unlabelled("MOPAC", molecule)
    added = symmetrise(symmetry_classes(molecule), original_corrections().charges(entry.graph))
    return entry._replace(charges={"bcc": added})


def _from_am1(smiles: str, am1: Floats) -> Entry:
    entry = _from_smiles(smiles)
    return entry._replace(charges={"am1": am1, "am1bcc": am1 + entry.charges["bcc"]})


def _from_table(source: str, molecule: Chem.Mol, charges: Floats) -> Entry:
    entry, classes = _unlabelled(source, molecule), symmetry_classes(molecule)
    am1 = charges - original_corrections().charges(entry.graph)
    return entry._replace(
        charges={"am1": symmetrise(classes, am1), "am1bcc": symmetrise(classes, charges)},
        weight=min(1.0, (_FULL_WEIGHT_ATOMS / len(charges)) ** 2),
    )


def _from_label(smiles: str, label: EspLabel) -> Entry:
    molecule = with_hydrogens(smiles)
    numbers = [atom.GetAtomicNum() for atom in molecule.GetAtoms()]
    return _from_esp("HF/6-31G*", molecule, label.fit(numbers))


def _from_esp(source: str, molecule: Chem.Mol, esp: EspFit) -> Entry:
    entry = _unlabelled(source, molecule)
    return entry._replace(charges={"resp": resp_charges(molecule, esp)}, esp=esp)


def _parse_row(row: Mapping[str, Any]) -> tuple[Chem.Mol, Floats]:
    molecule, charges = from_smiles(row["mapped_smiles"]), np.array(row["charges"], dtype=float)
    if charges.shape != (molecule.GetNumAtoms(),):
        raise ValueError("it needs one charge for each atom")
    if not abs(charges.sum() - Chem.GetFormalCharge(molecule)) < 0.02:
        raise ValueError("its charges do not sum to its formal charge")
    return molecule, charges
