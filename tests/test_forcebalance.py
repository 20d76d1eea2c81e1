"""Runs the real ForceBalance on a problem that we wrote."""

import shutil
import subprocess

import pytest
from helpers import mm_records
from openff.toolkit import ForceField, Quantity

from openff_gnncharges import with_charge_method
from openff_ml.cli import main

BOND = "[#6X4:1]-[#6X4:2]"


@pytest.mark.skipif(
    not shutil.which("ForceBalance"), reason="this needs the bespokefit environment"
)
def test_forcebalance_mends_a_spoiled_bond(tmp_path):
    force_field = with_charge_method("openff-2.2.1.offxml")
    records = mm_records(force_field, "FCCF", (0, 1, 2, 3)) + mm_records(force_field, "CCF")
    (tmp_path / "data.sdf").write_text(records)
    true = force_field["Bonds"][BOND].length
    force_field["Bonds"][BOND].length = true + Quantity(0.05, "angstrom")
    force_field.to_file(str(tmp_path / "spoiled.offxml"))
    files = [tmp_path / "data.sdf", "--force-field", tmp_path / "spoiled.offxml", "-o", tmp_path]
    assert main(["refit", "valence", *map(str, files), "--set=held_out=0", "--forcebalance"]) == 0

    inputs = tmp_path / "forcebalance/optimize.in"
    inputs.write_text(inputs.read_text().replace("maxstep 15", "maxstep 2"))
    subprocess.run(["ForceBalance", inputs.name], cwd=inputs.parent, check=True)
    result = inputs.parent / "result/optimize/force-field.offxml"
    found = ForceField(str(result), allow_cosmetic_attributes=True)["Bonds"][BOND].length
    assert abs((found - true).m_as("angstrom")) < 0.035
