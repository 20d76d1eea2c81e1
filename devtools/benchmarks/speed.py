"""Times each feature through each interface: all of them, or the benchmark that is named.

OpenFF NAGL and TorchANI 2.2 are timed alongside if they are installed. ``bespokefit`` needs that
environment, so ``all`` leaves it out.
"""

import argparse
import functools
import importlib.util
import itertools
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np
import openmm
from datasets import read_charges
from growth import cores, dynamics, growth
from joblib.externals import loky
from openff.toolkit import Molecule, Topology
from rdkit import Chem

import openff_ani
import openff_gnncharges
from openff_ani.geometry import Floats, Indices
from openff_ani.molecules import atomic_numbers, embed
from openff_gnncharges.methods import ALIASES
from openff_ml.readers import from_smiles
from openff_ml.threads import ONE_THREAD

LIGANDS = {
    "acetanilide": "CC(=O)Nc1ccccc1",
    "aspirin": "CC(=O)Oc1ccccc1C(=O)O",
    "imatinib": "Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1",
}
_PATIENCE = 40  # BespokeFit is stopped after so many times our own time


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
    lysozyme = Topology.from_pdb(data / "proteins/t4-lysozyme.pdb").molecule(0)
    glutamates = from_smiles("CC(=O)" + "N[C@@H](CCC(=O)[O-])C(=O)" * 300 + "NC")
    wrapper = openff_gnncharges.GNNToolkitWrapper()

    def assign(molecules: list[Molecule], method: str) -> None:
        for molecule in molecules:
            molecule.assign_partial_charges(method, toolkit_registry=wrapper)

    for method in ALIASES:
        calls = {
            "a ligand": (assign, ligands),
            "a ligand in a batch": (openff_gnncharges.predict_charges, ligands),
            "t4-lysozyme": (assign, [lysozyme]),
            "300 glutamates": (openff_gnncharges.predict_charges, [glutamates]),
        }
        times = (
            f"{name} {milliseconds(functools.partial(call, group, method), 3) / len(group):.2f} ms"
            for name, (call, group) in calls.items()
        )
        print(f"{method}: {', '.join(times)}")

    if importlib.util.find_spec("openff.nagl"):
        from openff.nagl import GNNModel
        from openff.nagl_models import get_model

        nagl = GNNModel.load(get_model("openff-gnn-am1bcc-1.0.0.pt"))
        for name, molecules in (("a ligand", ligands), ("t4-lysozyme", [lysozyme])):
            start = time.perf_counter()
            for molecule in molecules:
                nagl.compute_property(molecule)
            print(f"NAGL, {name}: {1000 * (time.perf_counter() - start) / len(molecules):.0f} ms")


def scaling(data: Path) -> None:
    """Times one chain of about 10,000 atoms and one of 100,000, and traces Python's memory."""
    residues = ("C", "CCCC[NH3+]", "CC(=O)[O-]", "Cc1ccccc1", "CO", "CC(C)C", "Cc1c[nH]cn1")
    repeat = "".join(f"NC({side_chain})C(=O)" for side_chain in residues)
    # RDKit would take minutes to sanitise the longer one.
    chains = [Chem.MolFromSmiles(f"CC(=O){repeat * n}NC", sanitize=False) for n in (90, 900)]
    for chain in chains:
        chain.UpdatePropertyCache()
    chains = [Chem.AddHs(chain) for chain in chains]
    for method in ("gnn-am1bcc", "gnn-am1bcc+bcc"):
        for chain in chains:
            call = functools.partial(openff_gnncharges.predict_charges, [chain], method)
            elapsed = milliseconds(call, 3)
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"{method}, {chain.GetNumAtoms()} atoms: {elapsed:.0f} ms, {peak:.0f} MB")


def ani(data: Path) -> None:
    """Times energies and forces, a TorchForce step and a scan, in ms a conformer."""
    ani8, ani2x = openff_ani.load("ani8", "cpu"), openff_ani.load(data / "ani2x", "cpu")
    runners = {"ani8": ani8.evaluate, "ANI-2x": ani2x.evaluate}
    if importlib.util.find_spec("torchani"):
        runners["TorchANI"] = _torchani(data / "ani2x/ani-2x_8x")
    molecules = {name: embed(from_smiles(smiles), 24, seed=1) for name, smiles in LIGANDS.items()}
    table = []
    for (name, molecule), n in itertools.product(molecules.items(), (1, 24)):
        x = np.array([conformer.GetPositions() for conformer in molecule.GetConformers()][:n])
        calls = (functools.partial(run, atomic_numbers(molecule), x) for run in runners.values())
        table.append([milliseconds(call, 7) / n for call in calls])
        print(f"{name} × {n}:", dict(zip(runners, np.round(table[-1], 2).tolist(), strict=True)))
    if "TorchANI" in runners:
        gains = np.exp(np.log(np.array(table)[:, 2:] / np.array(table)[:, :2]).mean(0))
        print(f"geometric mean over TorchANI: ani8 {gains[0]:.1f}×, ANI-2x {gains[1]:.1f}×")

    water = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
    grid = (3.1 * np.array(list(np.ndindex(10, 10, 10)))[:, None] + water).reshape(1, -1, 3)
    for name, run in runners.items():
        call = functools.partial(run, np.tile([8, 1, 1], 1000), grid, 31 * np.eye(3))
        print(f"{name}, a box of 3,000 atoms: {milliseconds(call, 1):.0f} ms")
    for name, molecule in molecules.items():
        topology = Molecule.from_rdkit(molecule, allow_undefined_stereo=True).to_topology()
        integrator = openmm.VerletIntegrator(0.0005)
        platform = openmm.Platform.getPlatformByName("CPU")
        context = openmm.Context(openff_ani.create_system(topology, ani8), integrator, platform)
        context.setPositions(molecule.GetConformer().GetPositions() / 10)
        step = milliseconds(functools.partial(integrator.step, 1), 50)
        print(f"{name}, an OpenMM step: {step:.2f} ms")
    aspirin = from_smiles(LIGANDS["aspirin"])
    scan = milliseconds(lambda: openff_ani.scan_torsion(aspirin, (1, 3, 4, 5), ani8), 1)
    print(f"scan_torsion, aspirin: {scan:.0f} ms")


def _torchani(folder: Path) -> Callable[..., object]:
    import torch
    from torchani import AEVComputer, neurochem, nn

    constants = neurochem.Constants(next(folder.glob("*.params")))
    networks = neurochem.load_model_ensemble(constants.species, str(folder / "train"), 8)
    model = nn.Sequential(
        nn.SpeciesConverter(constants.species), AEVComputer(**constants), networks
    )
    model.requires_grad_(False)

    def forces(numbers: Indices, coordinates: Floats, box: Floats | None = None) -> object:
        x = torch.tensor(coordinates, dtype=torch.float32, requires_grad=True)
        species = model[0]((torch.tensor(numbers).expand(len(x), -1), x))
        cell = () if box is None else (torch.tensor(box).float(), torch.tensor([True] * 3))
        return torch.autograd.grad(model[2](model[1](species, *cell))[1].sum(), x)

    return forces


def commands(data: Path) -> None:
    """Times the command line from a cold start, on random ligands and on the TYK2 series."""
    rows = read_charges(data / "charges/ligands-test.jsonl.gz")
    sized = [row for row in rows if 30 <= len(row["conformer"]) <= 45]
    inputs = {
        row["name"]: [row] for row in np.random.default_rng(0).choice(sized, 6, replace=False)
    }
    series = [row for row in rows if row["series"] == "jacs_set/tyk2"]
    inputs |= {f"TYK2, {row['name']}": [row] for row in series[::5]} | {"TYK2 series": series}
    usage = milliseconds(
        lambda: subprocess.run(["openff-ml", "-h"], check=True, capture_output=True)
    )
    print(f"--help: {usage:.0f} ms")
    for source in ("CCO", "proteins/t4-lysozyme.pdb", "molecules/industry-benchmark-v1.1.smi.gz"):
        _time_command(f"charges {source}", ["charges", source], data, "charges.sdf")
    for name, members in inputs.items():
        ligands = [row["mapped_smiles"] for row in members]
        _time_command(name, ["parameterize", *ligands], data, check=True)


def long_commands(data: Path) -> None:
    """Times free energies, a valence refit and a benchmark from a cold start."""
    for words in (
        "hydration CCCC CCO",
        f"refit valence {' '.join(f'qm/{path.name}' for path in data.glob('qm/sage-train-*'))}",
        "benchmark torsions qm/torsiontest-half.sdf.gz",
    ):
        _time_command(words, words.split(), data)


def _time_command(
    label: str, arguments: list[str], data: Path, output: str = "", *, check: bool = False
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = ["openff-ml", *arguments, "-o", str(Path(folder, output))]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=data, check=check, capture_output=True, text=True)
        elapsed = time.perf_counter() - start
        # Large inputs hold a few molecules that are refused, so there the status is no guide.
        if not any(path.is_file() and path.stat().st_size for path in Path(folder).iterdir()):
            raise RuntimeError(done.stderr)
    print(f"{label}: {elapsed:.1f} s.", *done.stdout.splitlines()[:1], flush=True)


def bespokefit(data: Path) -> None:
    """Races BespokeFit with xTB on paracetamol, in its own environment. Its start-up is free."""
    from openff.bespokefit.executor.client import BespokeFitClient, Settings
    from openff.bespokefit.workflows import BespokeWorkflowFactory
    from openff.qcsubmit.common_structures import QCSpec

    from openff_ml.hooks.bespokefit_executor import executor

    smiles, base = "CC(=O)Nc1ccc(O)cc1", "openff_unconstrained-2.2.1.offxml"
    xtb = QCSpec(method="gfn2xtb", basis=None, program="xtb", spec_name="xtb", spec_description="")
    factory = BespokeWorkflowFactory(initial_force_field=base, default_qc_specs=[xtb])
    schema = factory.optimization_schema_from_molecule(Molecule.from_smiles(smiles))
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = ["openff-ml", "parameterize", smiles, "--force-field", base, "-q", "-o", folder]
        subprocess.run(command, check=True)
        ours = time.perf_counter() - start
        with executor(f"{folder}/executor", joblib.cpu_count()):
            client, start = BespokeFitClient(Settings()), time.perf_counter()
            job = client.submit_optimization(schema)
            while (elapsed := time.perf_counter() - start) < _PATIENCE * ours:
                if client.get_optimization(job).status in ("success", "errored"):
                    break
                time.sleep(5)
            stages = {stage.type: stage.status for stage in client.get_optimization(job).stages}
    print(f"ours: {ours:.1f} s. BespokeFit after {elapsed:.0f} s: {stages}")


def _run_apart(benchmark: Callable[[Path], None], data: Path) -> None:
    """Gives a benchmark a process of its own, with one thread unless it starts users' commands."""
    print(f"== {benchmark.__name__}", flush=True)
    threads = {} if benchmark in (commands, long_commands, bespokefit) else ONE_THREAD
    with loky.ProcessPoolExecutor(1, env=threads) as pool:
        pool.submit(benchmark, data).result()


if __name__ == "__main__":
    usual = (charges, scaling, ani, commands, growth, cores, dynamics, long_commands)
    benchmarks = {f.__name__: f for f in (*usual, bespokefit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["all", *benchmarks])
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    for chosen in usual if options.benchmark == "all" else [benchmarks[options.benchmark]]:
        _run_apart(chosen, options.data)
