"""Measures the charge methods and their labels on public test sets.

``esp`` needs PySCF. It adds NAGL and AmberTools on the industry molecules if they are installed.
"""

import functools
import gzip
import importlib.util
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from datasets import read_charges, run_one_of
from openff.toolkit import Molecule
from rdkit import Chem, rdBase

from openff_gnncharges import UnsupportedMoleculeError, predict_charges
from openff_gnncharges.graph import to_graph
from openff_gnncharges.methods import ALIASES
from openff_gnncharges.training.am1 import am1_charges
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.conformers import elf_conformers
from openff_gnncharges.training.esp import Esp, Floats, fit_esp
from openff_gnncharges.training.hartree_fock import compute_esp
from openff_gnncharges.training.resp import resp_charges
from openff_gnncharges.training.symmetry import symmetrise, symmetry_classes
from openff_ml.jobs import Runner
from openff_ml.readers import from_smiles, read_records
from openff_ml.storage import Arrays
from openff_ml.training.esp_labels import relax
from openff_ml.training.settings import GEOMETRIES

_N_ESPS = 40  # from each of two sets
_LARGEST = 55  # atoms; the cost of Hartree-Fock grows with the fourth power
_DEBYE_PER_E_ANGSTROM = 4.80320
_PEERS = {"nagl_predicted": "NAGL", "ambertools": "AmberTools", "elf10": "OpenEye"}


@dataclass(frozen=True)
class _Potential:
    molblock: str

    def run(self) -> Arrays:
        molecule = Chem.MolFromMolBlock(self.molblock, removeHs=False)
        return compute_esp(molecule, molecule.GetConformer().GetPositions())._asdict()


@dataclass(frozen=True)
class _AmberTools:
    molblock: str

    def run(self) -> Arrays:
        from openff.toolkit.utils import AmberToolsToolkitWrapper

        molecule = _to_openff(Chem.MolFromMolBlock(self.molblock, removeHs=False))
        start = time.perf_counter()
        molecule.assign_partial_charges("am1bcc", toolkit_registry=AmberToolsToolkitWrapper())
        return {"e": molecule.partial_charges.m, "seconds": np.array(time.perf_counter() - start)}


@dataclass(frozen=True)
class _Geometries:
    smiles: str

    def run(self) -> Arrays:
        molecule = from_smiles(self.smiles)
        start = elf_conformers(molecule, 1)
        fits = [fit_esp([compute_esp(molecule, relax(molecule, start, g)[0])]) for g in GEOMETRIES]
        charges = [resp_charges(molecule, fit) for fit in fits]
        return {"errors": np.array([(fits[0].rmse(q), _rmse([q - charges[0]])) for q in charges])}


def am1bcc(data: Path, runner: Runner) -> None:
    """Prints the RMSE to OpenEye's AM1-BCC-ELF10 charges, over the molecules that we accept."""
    for name in ("ligands-test", "freesolv-test"):
        rows = read_charges(data / f"charges/{name}.jsonl.gz")
        molecules = [from_smiles(row["mapped_smiles"]) for row in rows]
        columns = {method: _predict(molecules, method) for method in ALIASES}
        columns |= {peer: [row["charges"].get(key) for row in rows] for key, peer in _PEERS.items()}
        references = columns.pop("OpenEye")
        for method, column in columns.items():
            pairs = zip(column, references, strict=True)
            errors = [np.subtract(q, reference) for q, reference in pairs if q is not None]
            print(f"{name}, {method}: {_rmse(errors):.4f} e over {len(errors)} of {len(rows)}")


def domain(data: Path, runner: Runner) -> None:
    """Prints how much of the industry set each method refuses."""
    records = read_records(data / "molecules/industry-benchmark-v1.1.smi.gz")
    molecules = [record.molecule() for record in records]
    for method in ALIASES:
        refused = sum(q is None for q in _predict(molecules, method))
        print(f"{method}: {refused} of {len(molecules)}, {refused / len(molecules):.2%}")


def labels(data: Path, runner: Runner) -> None:
    """Prints the RMSE of our MOPAC labels to OpenEye's charges."""
    rows = read_charges(data / "charges/solvents.jsonl.gz")
    molecules = [from_smiles(row["mapped_smiles"]) for row in rows]
    for n_conformers in (1, 5):
        ours = runner.map(functools.partial(_label, n_conformers=n_conformers), molecules, "AM1")
        errors = [q - row["charges"]["elf10"] for q, row in zip(ours, rows, strict=True)]
        print(f"solvents, up to {n_conformers} conformers: {_rmse(errors):.4f} e")


def geometry(data: Path, runner: Runner) -> None:
    """Prints what fitting RESP charges at a cheaper geometry costs at the HF/6-31G* minimum."""
    records = read_records(data / "molecules/esp-fragment-conformers-v1.0.smi.gz")
    molecules = (records[k].molecule() for k in np.random.default_rng(0).permutation(3000) * 16)
    small = [
        Chem.MolToSmiles(Chem.RemoveHs(m))
        for m in molecules
        if m.GetNumHeavyAtoms() in (6, 7, 8)
        and m.GetNumAtoms() < 18
        and max(to_graph(m).numbers) < 18
    ]
    results = runner.run([_Geometries(smiles) for smiles in small[:16]], "Geometries")
    means = np.mean([result["errors"] for result in results], axis=0)
    for name, (esp_error, charge_error) in zip(GEOMETRIES, means, strict=True):
        print(f"{name}: {esp_error:.2f} kcal/mol/e, {charge_error:.3f} e over {len(results)}")


def esp_test_set(data: Path) -> tuple[Sequence[Any], list[Chem.Mol]]:
    """Returns rows of ``ligands-test``, and their molecules followed by as many of industry."""
    rng = np.random.default_rng(0)
    rows = read_charges(data / "charges/ligands-test.jsonl.gz")
    rows = rng.choice([row for row in rows if len(row["conformer"]) <= _LARGEST], _N_ESPS, False)
    ligands = [from_smiles(row["mapped_smiles"]) for row in rows]
    for molecule, row in zip(ligands, rows, strict=True):
        conformer = Chem.Conformer(molecule.GetNumAtoms())
        conformer.SetPositions(np.array(row["conformer"], dtype=float))
        molecule.AddConformer(conformer)
    with gzip.open(data / "molecules/industry-benchmark-qm-geometries.sdf.gz") as file:
        entries = filter(None, Chem.ForwardSDMolSupplier(file, removeHs=False))
        industry = [entry for entry in entries if entry.GetNumAtoms() <= _LARGEST]
    return rows, ligands + [industry[k] for k in rng.choice(len(industry), _N_ESPS, False)]


def esp(data: Path, runner: Runner) -> None:
    """Prints the mean errors of potentials and dipoles at HF/6-31G*, for two sets and for both."""
    rows, molecules = esp_test_set(data)
    results = runner.run([_Potential(Chem.MolToMolBlock(m)) for m in molecules], "Potentials")

    columns = {method: _predict(molecules, method) for method in ALIASES}
    others = _peers(molecules[_N_ESPS:], runner)
    for key, peer in _PEERS.items():
        columns[peer] = [row["charges"].get(key) for row in rows] + others.get(
            peer, [None] * _N_ESPS
        )
    scores = [
        _score(molecule, Esp(**result), {name: column[k] for name, column in columns.items()})
        for k, (molecule, result) in enumerate(zip(molecules, results, strict=True))
    ]
    print("molecules; ESP RMSE to HF and to RESP's, in kcal/mol/e; dipole error in D")
    for title, group in {
        "ligands": scores[:_N_ESPS],
        "industry": scores[_N_ESPS:],
        "": scores,
    }.items():
        for name in (*columns, "RESP"):
            if found := [score[name] for score in group if name in score]:
                print(title or "both", name, len(found), np.mean(found, axis=0).round(2))


def _score(
    molecule: Chem.Mol, potential: Esp, charges: Mapping[str, Floats | None]
) -> dict[str, tuple[float, float, float]]:
    fit = fit_esp([potential])
    resp, exact = resp_charges(molecule, fit), fit.constrained(Chem.GetFormalCharge(molecule))
    centred = potential.coordinates - potential.coordinates.mean(0)
    return {
        name: (
            fit.rmse(np.asarray(q)),
            np.sqrt((q - resp) @ fit.metric @ (q - resp)),
            np.linalg.norm((q - exact) @ centred) * _DEBYE_PER_E_ANGSTROM,
        )
        for name, q in {**charges, "RESP": resp}.items()
        if q is not None
    }


def _peers(molecules: Sequence[Chem.Mol], runner: Runner) -> dict[str, list[Floats]]:
    columns = {}
    if importlib.util.find_spec("openff.nagl"):
        from openff.nagl import GNNModel
        from openff.nagl_models import get_model

        nagl = GNNModel.load(get_model("openff-gnn-am1bcc-1.0.0.pt"))
        columns["NAGL"] = [nagl.compute_property(_to_openff(m)) for m in molecules]
    if shutil.which("antechamber"):
        results = runner.run([_AmberTools(Chem.MolToMolBlock(m)) for m in molecules], "AmberTools")
        columns["AmberTools"] = [result["e"] for result in results]
        print(f"AmberTools takes {np.mean([result['seconds'] for result in results]):.0f} s each")
    return columns


def _to_openff(molecule: Chem.Mol) -> Molecule:
    return Molecule.from_rdkit(molecule, allow_undefined_stereo=True, hydrogens_are_explicit=True)


def _label(molecule: Chem.Mol, n_conformers: int) -> Floats:
    charges = am1_charges(molecule, n_conformers) + original_corrections().charges(
        to_graph(molecule)
    )
    return symmetrise(symmetry_classes(molecule), charges)


def _predict(molecules: Sequence[Chem.Mol], method: str) -> Sequence[Floats | None]:
    try:
        return predict_charges(molecules, method)
    except UnsupportedMoleculeError as error:
        return error.charges


def _rmse(errors: Iterable[Floats]) -> float:
    return float(np.sqrt(np.mean(np.concatenate(list(errors)) ** 2)))


if __name__ == "__main__":
    with rdBase.BlockLogs():
        run_one_of(__doc__, am1bcc, domain, esp, geometry, labels)
