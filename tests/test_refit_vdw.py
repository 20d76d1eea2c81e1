import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import make_context
from openff.toolkit import ForceField

from openff_gnncharges import with_charge_method
from openff_ml import InputError, VdwSettings, refit_vdw
from openff_ml.cli import main
from openff_ml.jobs import Runner
from openff_ml.properties.reading import read_properties
from openff_ml.refit.liquids import Liquid, simulate
from openff_ml.refit.parameters import Key, Parameters
from openff_ml.refit.reweighting import Ensemble
from openff_ml.refit.vdw_fit import WIDTHS, VdwFit, widespread
from openff_ml.refit.vdw_plan import Measurement, Planner, choose_subset, liquids_of
from openff_ml.simulation.engine import Conditions
from openff_ml.simulation.systems import BuildSystem, load_system

HEADINGS = (
    "Temperature (K),Pressure (kPa),Component 1,Mole Fraction 1,Component 2,Mole Fraction 2,"
    "Density Value (g / ml),EnthalpyOfMixing Value (kJ / mol)\n"
)
SAGE = with_charge_method("openff-2.3.0.offxml")
PLANNER = Planner(SAGE, "gnn-am1bcc-v1", VdwSettings())
LIQUID = Liquid((("ClCCCl", 40), ("ClC(Cl)Cl", 30)), Conditions(298.15, 1.0, 0.004, 0.9))
PARAMETERS = Parameters(
    SAGE, [Key("vdW", s, x) for s in PLANNER.smirks for x in ("epsilon", "sigma")]
)
START = PARAMETERS.start.reshape(-1, 2)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    types, numbered = np.unique(PLANNER.atom_types(LIQUID), return_inverse=True)
    chain = simulate(SAGE.to_string(), LIQUID, numbered, 0.5, 0.012, None, [0])
    ((_, trajectory),) = Runner(tmp_path_factory.mktemp("liquid")).follow([chain])
    return trajectory, types


def test_reweighted_energies_are_those_of_openmm(sampled):
    trajectory, types = sampled
    other = START * np.random.default_rng(0).uniform(0.97, 1.03, START.shape)
    energies = []
    for values in (START, other):
        text = PARAMETERS.apply(values.ravel()).to_string()
        system = load_system(BuildSystem(text, LIQUID.components, 2.1).run()["system"])
        context = make_context(system, 10 * trajectory.last["positions"][0])
        context.setPeriodicBoxVectors(*(trajectory.last["edges"][0] * np.eye(3)))
        energies.append(context.getState(getEnergy=True).getPotentialEnergy()._value)
    last = trajectory._replace(
        **{name: getattr(trajectory, name)[-1:] for name in trajectory._fields[:3]}
    )
    ensemble = Ensemble(LIQUID, last, types, START)
    change = LIQUID.n_molecules * (
        ensemble.at(other).enthalpy.value - ensemble.at(START).enthalpy.value
    )
    assert abs(change) > 10
    assert change == pytest.approx(energies[1] - energies[0], abs=0.02)


def test_gradients_agree_with_finite_differences(sampled):
    ensemble = Ensemble(LIQUID, *sampled, START)
    here = ensemble.at(1.001 * START)
    for k in (2 * sampled[1][:, None] + [0, 1]).ravel():
        step = np.exp(1e-6 * np.eye(START.size)[k].reshape(-1, 2))
        up, down = ensemble.at(1.001 * START * step), ensemble.at(1.001 * START / step)
        for found, a, b in zip(here[:2], up, down, strict=False):
            assert found.gradient[k] == pytest.approx((a.value - b.value) / 2e-6, rel=1e-4)


def test_few_samples_count_far_from_the_simulation(sampled):
    ensemble = Ensemble(LIQUID, *sampled, START)
    assert ensemble.at(START).effective_share == pytest.approx(1)
    assert ensemble.at(1.05 * START).effective_share < 0.15


@pytest.mark.parametrize(("error", "is_done"), [(0.01, True), (0.1, False)])
def test_only_a_step_that_matters_asks_for_new_simulations(sampled, tmp_path, error, is_done):
    ensemble = Ensemble(LIQUID, *sampled, START)
    density = ensemble.at(START).density.value + error
    (tmp_path / "set.csv").write_text(f"{HEADINGS}298,101,ClCCCl,1,,,{density},\n")
    (measured,) = read_properties(tmp_path / "set.csv")[0]
    measurement = Measurement(measured, (LIQUID,), frozenset(sampled[1]), False)
    fit = VdwFit([measurement], START, np.tile(WIDTHS, len(START)))
    # No step at all can be trusted.
    brittle = SimpleNamespace(at=lambda values: ensemble.at(values)._replace(effective_share=0))
    free = widespread([measurement], START)
    x, is_minimum = fit.improve({LIQUID: brittle}, np.zeros(START.size), free)
    assert is_minimum == is_done
    assert x.any() != is_done


def test_a_spoiled_force_field_finds_its_way_back(tmp_path):
    spoiled = ForceField(SAGE.to_string())
    spoiled["vdW"]["[#17:1]"].rmin_half *= 1.04
    spoiled.to_file(str(tmp_path / "spoiled.offxml"))
    (tmp_path / "set.csv").write_text(f"{HEADINGS}298.15,101.325,ClC(Cl)(Cl)Cl,1,,,1,\n")
    fixed = VdwSettings(held_out=0, ns=0.03, prior_scale=1e-3, seed=1)
    true = refit_vdw([tmp_path / "set.csv"], tmp_path, fixed).report["properties"][0]["before"]
    rows = f"298.15,101.325,ClC(Cl)(Cl)Cl,1,,,{true},\n298.15,101.325,[Na+],1,,,1,\n"
    (tmp_path / "set.csv").write_text(HEADINGS + rows)
    files = [tmp_path / "set.csv", "--force-field", tmp_path / "spoiled.offxml", "-o", tmp_path]
    options = ["held_out=0", "ns=0.03", "prior_scale=2", "max_rounds=3"]
    assert main(["refit", "vdw", *map(str, files), *(f"--set={x}" for x in options)]) == 1
    report = json.loads((tmp_path / "refit.json").read_text())
    (density,) = report["properties"]
    assert density["before"] < true - 0.06
    assert density["after"] == pytest.approx(true, abs=0.04)
    assert "line 3: [Na+]: its net charge is +1" in report["errors"][0]
    found = ForceField(str(tmp_path / "force-field.offxml"))["vdW"]
    # One density cannot tell σ from ε, so each takes a part of the correction.
    assert found["[#17:1]"].sigma / SAGE["vdW"]["[#17:1]"].sigma < 1.033
    assert {p["smirks"] for p in report["parameters"]} <= {"[#17:1]", "[#6X4:1]"}
    assert "Scatter plot" in (tmp_path / "refit.html").read_text()


def test_mixing_a_liquid_with_its_mirror_image_gives_next_to_no_heat(tmp_path):
    row = "298.15,1000,F[C@H](Cl)Br,0.5,F[C@@H](Cl)Br,0.5,,0\n"
    (tmp_path / "set.csv").write_text(HEADINGS + row)
    settings = VdwSettings(held_out=0, ns=0.02, prior_scale=1e-3)
    report = refit_vdw([tmp_path / "set.csv"], tmp_path, settings).report
    (heat,) = report["properties"]
    assert 0.02 < heat["before_uncertainty"] < 1
    assert abs(heat["before"]) < 1.5
    assert "from 3 liquids" in report["notes"][0]
    assert not report["parameters"]


def test_pure_liquids_are_shared_and_a_subset_covers_the_common_types(data):
    everything = [
        PLANNER.plan(p) for p in read_properties(data / "properties/sage-train-v1.csv")[0]
    ]
    assert len(liquids_of(everything)) < 1.1 * len(everything)
    chosen = choose_subset(everything, 40)
    assert len(liquids_of(chosen)) <= 40 <= 1.5 * len(chosen)
    fitted = {PLANNER.smirks[k] for m in chosen if not m.is_held_out for k in m.types}
    assert fitted >= {"[#6X4:1]", "[#6:1]", "[#8:1]", "[#8X2H1+0:1]", "[#7:1]", "[#1:1]-[#6X4]"}
    sides = [
        {frozenset(dict(m.measured.solvents)) for m in chosen if m.is_held_out == k} for k in (0, 1)
    ]
    assert all(sides)
    assert not sides[0] & sides[1]


def test_data_that_cannot_be_simulated_are_refused(tmp_path):
    (tmp_path / "set.csv").write_text(HEADINGS + "298,101,CO,0.999,O,0.001,0.8,\n")
    with pytest.raises(InputError, match="line 2: it is too dilute"):
        refit_vdw([tmp_path / "set.csv"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_unreadable_file_spares_the_others(tmp_path):
    (tmp_path / "set.csv").write_text(HEADINGS + "298,101,CO,1,,,0.8,\n")
    files, settings = [tmp_path / "absent.csv", tmp_path / "set.csv"], VdwSettings(held_out=0)
    (error,) = refit_vdw(files, tmp_path, settings, inputs_only=True)
    assert "absent.csv" in error
    assert len(read_properties(tmp_path / "forcebalance/targets/liquids/properties.json")[0]) == 1


def test_the_options_for_evaluator_have_all_that_its_server_needs(tmp_path):
    (tmp_path / "set.csv").write_text(HEADINGS + "298,101,CO,1,,,0.8,\n")
    refit_vdw([tmp_path / "set.csv"], tmp_path, VdwSettings(held_out=0), inputs_only=True)
    options = json.loads((tmp_path / "forcebalance/targets/liquids/options.json").read_text())
    assert options["estimation_options"].keys() == {"calculation_layers", "batch_mode"}
