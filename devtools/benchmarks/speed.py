"""Times each feature through each interface. Set OMP_NUM_THREADS=1 for all but ``commands``.

OpenFF NAGL and TorchANI 2.2 are timed alongside if they are installed.
"""

import argparse
import functools
import importlib.util
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openmm
from datasets import read_charges
from openff.toolkit import Molecule, Topology

import openff_ani
import openff_gnncharges
from openff_ani.geometry import Floats, Indices
from openff_ani.molecules import atomic_numbers, embed
from openff_ml.readers import from_smiles

LIGANDS = {
    "aspirin": "CC(=O)Oc1ccccc1C(=O)O",
    "imatinib": "Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1",
}


def milliseconds(function: Callable[[], object], repeats: int = 20) -> float:
    """Returns the median time of a call, after a few that warm up."""
    times = []
    for _ in range(3 + repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times[3:]))


def charges(data: Path) -> None:
    """Times the toolkit and batch interfaces."""
    smiles = [row["mapped_smiles"] for row in read_charges(data / "charges/ligands-test.jsonl.gz")]
    ligands = [Molecule.from_mapped_smiles(s, allow_undefined_stereo=True) for s in smiles[::5]]
    wrapper = openff_gnncharges.GNNToolkitWrapper()

    def assign(molecules: list[Molecule]) -> float:
        def run() -> None:
            for molecule in molecules:
                molecule.assign_partial_charges("gnn-am1bcc", toolkit_registry=wrapper)

        return milliseconds(run, 3) / len(molecules)

    print(f"assign_partial_charges, a ligand: {assign(ligands):.2f} ms")
    batch = milliseconds(lambda: openff_gnncharges.predict_charges(ligands), 3) / len(ligands)
    print(f"predict_charges, a ligand: {batch:.2f} ms")
    for name in ("t4-lysozyme", "cdk8"):
        chains = list(Topology.from_pdb(data / f"proteins/{name}.pdb").molecules)
        print(f"assign_partial_charges, {name}: {assign(chains) * len(chains):.0f} ms")

    if importlib.util.find_spec("openff.nagl"):
        from openff.nagl import GNNModel
        from openff.nagl_models import get_model

        nagl = GNNModel.load(get_model("openff-gnn-am1bcc-1.0.0.pt"))
        lysozyme = Topology.from_pdb(data / "proteins/t4-lysozyme.pdb").molecule(0)
        for name, molecules in (("a ligand", ligands), ("t4-lysozyme", [lysozyme])):
            start = time.perf_counter()
            for molecule in molecules:
                nagl.compute_property(molecule)
            print(f"NAGL, {name}: {1000 * (time.perf_counter() - start) / len(molecules):.0f} ms")


def ani(data: Path) -> None:
    """Times energies and forces, a TorchForce step and a scan."""
    model = openff_ani.load("ani8")
    for name, smiles in LIGANDS.items():
        _time_ani(model, name, smiles, data)
    aspirin = from_smiles(LIGANDS["aspirin"])
    scan = milliseconds(lambda: openff_ani.scan_torsion(aspirin, (1, 3, 4, 5), model), 1)
    print(f"scan_torsion, aspirin: {scan:.0f} ms")


def _time_ani(model: openff_ani.Model, name: str, smiles: str, data: Path) -> None:
    molecule = embed(from_smiles(smiles), 24, seed=1)
    numbers = atomic_numbers(molecule)
    x = np.array([conformer.GetPositions() for conformer in molecule.GetConformers()])
    one = milliseconds(lambda: model.evaluate(numbers, x[:1]))
    many = milliseconds(lambda: model.evaluate(numbers, x)) / len(x)
    topology = Molecule.from_rdkit(molecule, allow_undefined_stereo=True).to_topology()
    integrator = openmm.VerletIntegrator(0.0005)
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(openff_ani.create_system(topology, model), integrator, platform)
    context.setPositions(x[0] / 10)
    step = milliseconds(lambda: integrator.step(1), 50)
    print(f"{name}: evaluate {one:.2f} ms, in a batch {many:.2f} ms, OpenMM step {step:.2f} ms")

    if importlib.util.find_spec("torchani"):
        peer = _torchani(data / "ani2x/ani-2x_8x")
        one, many = (
            milliseconds(functools.partial(peer, numbers, x[:n]), 5) / n for n in (1, len(x))
        )
        print(f"  TorchANI's ANI-2x: {one:.2f} ms, in a batch {many:.2f} ms")


def _torchani(folder: Path) -> Callable[[Indices, Floats], object]:
    import torch
    from torchani import AEVComputer, neurochem, nn

    constants = neurochem.Constants(next(folder.glob("*.params")))
    networks = neurochem.load_model_ensemble(constants.species, str(folder / "train"), 8)
    model = nn.Sequential(
        nn.SpeciesConverter(constants.species), AEVComputer(**constants), networks
    )
    model.requires_grad_(False)

    def forces(numbers: Indices, coordinates: Floats) -> object:
        x = torch.tensor(coordinates, dtype=torch.float32, requires_grad=True)
        return torch.autograd.grad(model((torch.tensor(numbers).expand(len(x), -1), x))[1].sum(), x)

    return forces


def commands(data: Path) -> None:
    """Times the command line from a cold start, on random ligands and on the TYK2 series."""
    rows = read_charges(data / "charges/ligands-test.jsonl.gz")
    sized = [row for row in rows if 30 <= len(row["conformer"]) <= 45]
    inputs = {
        row["name"]: [row] for row in np.random.default_rng(0).choice(sized, 6, replace=False)
    }
    inputs["TYK2 series"] = [row for row in rows if row["series"] == "jacs_set/tyk2"]
    usage = milliseconds(
        lambda: subprocess.run(["openff-ml", "-h"], check=True, capture_output=True)
    )
    print(f"--help: {usage:.0f} ms")
    for name, members in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            command = ["openff-ml", "parameterize", "-o", folder]
            command += [row["mapped_smiles"] for row in members]
            start = time.perf_counter()
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            print(f"{name}: {time.perf_counter() - start:.1f} s. {printed.splitlines()[0]}")


if __name__ == "__main__":
    benchmarks = {"charges": charges, "ani": ani, "commands": commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data)
