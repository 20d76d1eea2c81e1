"""The QCEngine harness in either environment, and the real BespokeFit in its own."""

import importlib.util
import socket

import numpy as np
import psutil
import pytest
import qcengine
from helpers import conformers, system_charges, to_openff
from openff.toolkit import ForceField, Molecule

from openff_ani import scan_torsion
from openff_gnncharges import predict_charges
from openff_ml import Settings, scan_bond
from openff_ml.hooks.bespokefit_executor import executor
from openff_ml.hooks.qcengine import register
from openff_ml.programs import QCEngine

# ForceBalance takes seconds for each parameter in each step, so this has a single torsion.
SMILES, DIHEDRAL = "CSSC", (0, 1, 2, 3)

with_bespokefit = pytest.mark.skipif(
    not importlib.util.find_spec("openff.bespokefit"), reason="this needs its own environment"
)


def test_qcengine_gives_what_the_model_does(ani8):
    register()
    register()
    system = conformers("CCP(=O)(O)F", 2)
    through, direct = QCEngine("openff-ani/ani8").evaluate(*system), ani8.evaluate(*system)
    assert through.energies == pytest.approx(direct.energies, abs=2e-3)
    assert through.forces == pytest.approx(direct.forces, abs=5e-3)
    with pytest.raises(ValueError, match="only neutral"):
        QCEngine("openff-ani/ani8", 1).evaluate(*conformers("C[NH3+]"))
    with pytest.raises(ValueError, match="atom 2 is bromine"):
        QCEngine("openff-ani/ani8").evaluate(*conformers("CBr"))
    assert "openff-ani" in qcengine.list_available_programs()


@pytest.fixture
def schema(tmp_path):
    """The molecule's own part of Sage, with its torsion spoiled."""
    from openff_ml.hooks.bespokefit import workflow_factory

    base, molecule = ForceField("openff_unconstrained-2.2.1.offxml"), Molecule.from_smiles(SMILES)
    (labels,) = base.label_molecules(molecule.to_topology())
    for section, used in labels.items():
        smirks = {parameter.smirks for parameter in used.values()}
        for parameter in [p for p in base[section].parameters if p.smirks not in smirks]:
            base[section].parameters.remove(parameter)
    torsion = labels["ProperTorsions"][DIHEDRAL]
    torsion.k = [k / 4 for k in torsion.k]
    base.to_file(str(tmp_path / "base.offxml"))
    factory = workflow_factory(str(tmp_path / "base.offxml"), fragmentation_engine=None)
    factory.optimizer.step_convergence_threshold = 0.1
    schema = factory.optimization_schema_from_molecule(molecule)
    task = schema.stages[0].targets[0].calculation_specification
    task.grid_spacing, task.n_conformers = 30, 1
    return schema


def assert_fitted(force_field, folder):
    molecule = to_openff(SMILES)
    system = force_field.create_openmm_system(molecule.to_topology())
    assert system_charges(system) == pytest.approx(predict_charges([molecule])[0], abs=1e-5)
    force_field.to_file(str(folder / "fitted.offxml"))
    before, after = (
        scan_bond(SMILES, DIHEDRAL, folder, Settings(str(folder / name)))[1]["rmse_before"]
        for name in ("base.offxml", "fitted.offxml")
    )
    assert after < 0.5 * before


@with_bespokefit
def test_scans_export_as_local_qc_data(ani8):
    from qcelemental import constants

    from openff_ml.hooks.bespokefit import local_qc_data

    molecule = to_openff(SMILES)
    scan = scan_torsion(molecule, DIHEDRAL, ani8, n_points=12)
    scan.intact[3] = False
    (record,) = local_qc_data([(molecule, DIHEDRAL, scan)]).qc_records
    assert set(map(int, record.final_energies)) == set(range(-150, 181, 30)) - {-90}
    assert record.final_molecules["60"].measure(DIHEDRAL) == pytest.approx(60, abs=0.5)
    energy = record.final_energies["60"] * constants.hartree2kcalmol
    assert energy == pytest.approx(scan.energies[np.argmax(scan.angles == 60)], abs=1e-5)


@with_bespokefit
def test_forcebalance_fits_our_scans_without_servers(schema, tmp_path):
    from openff_ml.hooks.bespokefit import fit_without_servers

    assert_fitted(fit_without_servers(schema), tmp_path)


@with_bespokefit
def test_the_executor_fits_with_ani8_on_loopback(schema, tmp_path, monkeypatch):
    from openff.bespokefit.executor.client import BespokeFitClient, Settings

    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        monkeypatch.setenv("BEFLOW_REDIS_PORT", str(a.getsockname()[1]))
        monkeypatch.setenv("BEFLOW_GATEWAY_PORT", str(b.getsockname()[1]))
    with executor(tmp_path / "executor"):
        client = BespokeFitClient(Settings())
        output = client.wait_until_complete(client.submit_optimization(schema), frequency=1)
        children = psutil.Process().children(recursive=True)
        sockets = [s for child in children for s in child.net_connections()]
        assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"] * 2
    assert output.status == "success", output.error
    assert_fitted(ForceField(output.bespoke_force_field.to_string()), tmp_path)
