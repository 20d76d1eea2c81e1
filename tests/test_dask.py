"""Runs on a real scheduler whose workers are separate processes, all on loopback."""

import os
import shutil
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

import openff_ml
from openff_ml.jobs import JobError, Runner


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


@dataclass(frozen=True)
class Crash:
    """Ends its process, unless it can leave a mark to say that it has done so before."""

    mark: str

    def run(self):
        if not Path(self.mark).exists():
            if Path(self.mark).parent.exists():
                Path(self.mark).touch()
            os._exit(1)
        return {"pid": np.array(os.getpid())}


@dataclass(frozen=True)
class Refuse:
    def run(self):
        return {"error": np.array("refused")}


def run_alone(runner, job):
    return runner.run([job], "")[0]


def run_in_a_chain(runner, job):
    def chain():
        return (yield job)

    return dict(runner.follow([chain()]))[0]


@pytest.mark.parametrize("run", [run_alone, run_in_a_chain])
def test_a_lost_workers_job_is_done_again_but_not_for_ever(address, tmp_path, run):
    runner = Runner(tmp_path / "cache", scheduler=address)
    assert run(runner, Crash(str(tmp_path / "mark")))["pid"] != os.getpid()
    with pytest.raises(BrokenExecutor):
        run(runner, Crash(str(tmp_path / "nowhere/mark")))
    assert len(list(runner.cache.iterdir())) == 1


def test_plain_calls_go_to_the_cluster_and_errors_come_back(address, tmp_path):
    runner = Runner(tmp_path, scheduler=address)
    assert os.getpid() not in runner.map(lambda _: os.getpid(), range(3), "")
    with pytest.raises(JobError, match="refused"):
        run_in_a_chain(runner, Refuse())


def test_labels_are_those_of_this_process_which_keeps_them(address, tmp_path):
    from openff_ml.training.charge_labels import LabelAM1

    jobs = [LabelAM1((smiles,), 1) for smiles in ("CO", "CN", "CF")]
    results = Runner(tmp_path, scheduler=address).run(jobs, "")
    # With everything in the cache, no scheduler is asked.
    kept = Runner(tmp_path, scheduler="tcp://127.0.0.1:0").run(jobs, "")
    for job, result, again in zip(jobs, results, kept, strict=True):
        assert result["0"] == pytest.approx(job.run()["0"])
        assert again["0"] == pytest.approx(result["0"])


def test_parameterize_gives_what_it_does_locally(address, tmp_path):
    far, near = (
        openff_ml.parameterize("c1ccsc1C=O", tmp_path / name, **where).report["ligands"][0]["bonds"]
        for name, where in (("far", {"scheduler": address}), ("near", {"workers": 1}))
    )
    ((far,), (near,)) = ([bond for bond in bonds if "profiles" in bond] for bonds in (far, near))
    assert far["profiles"]["after"] == pytest.approx(near["profiles"]["after"], abs=0.05)


def test_hydration_can_be_finished_locally_and_nothing_listens_abroad(address, tmp_path):
    settings = openff_ml.HydrationSettings(max_ns=0.005)
    far = openff_ml.hydrate("C", tmp_path / "far", settings, scheduler=address)
    cache = shutil.copytree(tmp_path / "far/cache", tmp_path / "near/cache")
    max(cache.iterdir(), key=os.path.getmtime).unlink()
    near = openff_ml.hydrate("C", tmp_path / "near", settings)
    assert near.molecules[0]["dg"] == pytest.approx(far.molecules[0]["dg"], abs=0.002)

    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [c for p in family if p.status() != "zombie" for c in p.net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}
