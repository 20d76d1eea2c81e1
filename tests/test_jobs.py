import os
from dataclasses import dataclass

import distributed
import numpy as np
import pytest

from openff_gnncharges import with_charge_method
from openff_ml import InputError
from openff_ml.jobs import JobError, Runner
from openff_ml.simulation.systems import BuildSystem
from openff_ml.storage import claim, write_files
from openff_ml.training.charge_labels import LabelAM1

SAGE = with_charge_method("openff-2.3.0.offxml").to_string()
calls = []


@dataclass(frozen=True)
class Square:
    value: int

    def run(self):
        calls.append(self.value)
        return {"square": np.array(self.value**2)}


def test_only_missing_or_damaged_results_are_computed(tmp_path):
    runner = Runner(tmp_path, workers=1)
    runner.run([Square(2)], "")
    (damaged,) = tmp_path.iterdir()
    damaged.write_bytes(damaged.read_bytes()[:100])
    runner.run([Square(3)], "")
    calls.clear()
    results = runner.run([Square(4), Square(3), Square(2)], "")
    assert [result["square"] for result in results] == [16, 9, 4]
    assert calls == [4, 2]


def labels_until_refused(*smiles):
    """A chain."""
    sizes = []
    try:
        for text in smiles:
            sizes.append((yield BuildSystem(SAGE, ((text, 1),), None))["system"].nbytes)
    except JobError as error:
        return len(sizes), str(error)
    return len(sizes), ""


def follow_two_chains(runner):
    found = dict(runner.follow([labels_until_refused("C", "B", "N"), labels_until_refused("O")]))
    assert found[0][0] == 1
    assert "no harmonic bond parameters" in found[0][1]
    assert found[1] == (1, "")


def test_a_chain_gets_its_results_and_errors_and_keeps_only_the_results(tmp_path):
    follow_two_chains(Runner(tmp_path, workers=1))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_dask_cluster_does_the_work_and_this_process_keeps_it(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    jobs = [LabelAM1((smiles,), 1) for smiles in ("CO", "CN", "CF")]
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address = cluster.scheduler_address
        runner = Runner(tmp_path, scheduler=address)
        results = runner.run(jobs, "")
        assert os.getpid() not in runner.map(lambda _: os.getpid(), range(3), "")
        follow_two_chains(runner)
    for job, result, kept in zip(jobs, results, runner.run(jobs, ""), strict=True):
        assert result["0"] == pytest.approx(job.run()["0"])
        assert kept["0"] == pytest.approx(result["0"])


def test_a_failed_write_replaces_nothing(tmp_path):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(OSError):
        write_files({tmp_path / "old": b"new", tmp_path / "old" / "impossible": b""})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another run"), claim(tmp_path):
        pass
