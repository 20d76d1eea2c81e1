import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from openff_gnncharges import with_charge_method
from openff_ml import InputError
from openff_ml.jobs import JobError, Runner
from openff_ml.simulation import platforms
from openff_ml.simulation.systems import BuildSystem
from openff_ml.storage import claim, write_files, write_results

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


def test_a_chain_gets_its_results_and_errors_and_keeps_only_the_results(tmp_path):
    chains = [labels_until_refused("C", "B", "N"), labels_until_refused("O")]
    found = dict(Runner(tmp_path, workers=1).follow(chains))
    assert found[0][0] == 1
    assert "no harmonic bond parameters" in found[0][1]
    assert found[1] == (1, "")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_write_replaces_nothing(tmp_path):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(OSError):
        write_files({tmp_path / "old": b"new", tmp_path / "old" / "impossible": b""})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_full_disk_is_named_and_costs_no_earlier_result(tmp_path):
    write_results(tmp_path, {"a": "old", "b": "old"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="/b cannot be written: File too large"):
            write_results(tmp_path, {"a": "new", "b": "new" * 1000})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {"old"}


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another run"), claim(tmp_path):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a job on a core")
def test_workers_claim_different_cores_and_keep_them(tmp_path, monkeypatch):
    cores = {1001, 1002}
    for core in cores:
        (tmp_path / f"cpu{core}").mkdir()
    monkeypatch.setattr(platforms, "_CORES_FOLDER", tmp_path)
    found = []
    for _ in range(3):
        with ThreadPoolExecutor(1) as worker:
            found.append(set(worker.map(platforms._own_core, [cores] * 3)))
    assert found[:2] == [{1001}, {1002}] and not found[2] & cores
