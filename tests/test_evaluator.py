"""Runs a real Evaluator server and client on loopback."""

import socket

import pytest

from openff_gnncharges import with_charge_method

evaluator = pytest.importorskip("openff.evaluator", reason="OpenFF Evaluator is optional")

HEADINGS = (
    "Temperature (K),Pressure (kPa),Component 1,Mole Fraction 1,Component 2,Exact Amount 2,"
    "Density Value (g / ml),SolvationFreeEnergy Value (kJ / mol)\n"
)


@pytest.fixture
def data_set(tmp_path):
    from openff_ml.hooks.evaluator import load_data_set

    rows = "298.15,101.325,CO,1,,,0.787,\n298.15,101.325,O,1,C,1,,8.4\n"
    (tmp_path / "set.csv").write_text(HEADINGS + rows)
    return load_data_set(tmp_path / "set.csv")


def test_evaluator_reads_what_we_write_and_we_read_what_it_writes(data_set, tmp_path):
    from openff_ml.properties.reading import read_properties

    data_set.validate()
    data_set.json(str(tmp_path / "again.json"))
    data_set.to_pandas().to_csv(tmp_path / "again.csv", index=False)
    first, *others = (
        {p[2:-1] for p in read_properties(tmp_path / name)[0]}
        for name in ("set.csv", "again.json", "again.csv")
    )
    assert len(first) == 2
    assert others == [first, first]


def test_a_server_estimates_a_density_and_a_hydration_free_energy(data_set, tmp_path, monkeypatch):
    from openff.evaluator.client import ConnectionOptions, EvaluatorClient, RequestOptions
    from openff.evaluator.properties import Density, SolvationFreeEnergy
    from openff.evaluator.server import EvaluatorServer

    from openff_ml.hooks.evaluator import LoopbackCluster

    monkeypatch.chdir(tmp_path)
    density = Density.default_simulation_schema(n_molecules=125)
    for schema in density.workflow_schema.protocol_schemas:
        for step in [schema, *getattr(schema, "protocol_schemas", {}).values()]:
            if step.type == "OpenMMSimulation":
                step.inputs.update({".steps_per_iteration": 8000, ".output_frequency": 200})
    options = RequestOptions()
    options.calculation_layers = ["SimulationLayer"]
    options.add_schema("SimulationLayer", "Density", density)
    hydration = SolvationFreeEnergy.default_simulation_schema(
        evaluator.unit.Quantity(1.5, "kJ/mol")
    )
    options.add_schema("SimulationLayer", "SolvationFreeEnergy", hydration)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with LoopbackCluster() as backend, EvaluatorServer(backend, port=port):
        client = EvaluatorClient(ConnectionOptions("127.0.0.1", port))
        force_field = with_charge_method("openff-2.3.0.offxml")
        request, error = client.request_estimate(data_set, force_field, options)
        assert error is None
        results, error = request.results(synchronous=True, polling_interval=2)
    assert not results.exceptions
    found = {type(p).__name__: p for p in results.estimated_properties}
    print(*(f"{name}: {p.value:.3f} ± {p.uncertainty:.3f}" for name, p in found.items()))
    assert found["Density"].value.m_as("g/ml") == pytest.approx(0.79, abs=0.04)
    assert found["SolvationFreeEnergy"].value.m_as("kcal/mol") == pytest.approx(2.4, abs=0.9)
