import ast
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

PACKAGES = {"openff_gnncharges": ROOT, "openff_ani": ROOT, "openff_ml": ROOT / "plugins"}


def test_a_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "example-output")
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl")], check=True
    )

    # The environment's own link to the checkout would hide any file that the wheel lacks.
    for name, parent in PACKAGES.items():
        for path in (parent / name).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                assert (site / path.relative_to(parent)).exists(), path
    command = [site / "bin/openff-ml", "parameterize", "CCOC=O", "-o", "out"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert "q-bespoke" in (tmp_path / "out/force-field.offxml").read_text()


@pytest.mark.parametrize("name", PACKAGES)
def test_imports_point_one_way(name):
    for path in (PACKAGES[name] / name).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        imported += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        for package, *rest in (module.split(".") for module in imported):
            if package in PACKAGES:
                assert name in (package, "openff_ml"), path
                assert "training" not in rest or {"training", "cli"} & set(path.parts), path


def test_help_imports_nothing_heavy():
    script = "import sys, openff_ml.cli; assert not {'numpy', 'rdkit'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_runner_says_how_to_get_conda(tmp_path):
    for tool in ("bash", "cat", "cksum", "dirname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    command = [ROOT / "devtools/run", "true"]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 127
    assert "micromamba-installation" in finished.stderr
