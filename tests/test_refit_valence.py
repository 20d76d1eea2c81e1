import copy
import json

import numpy as np
import openmm
import pytest
from helpers import energy_and_forces, make_context, mm_records, to_openff
from openff.toolkit import ForceField, Quantity

from openff_ani.molecules import atomic_numbers
from openff_gnncharges import with_charge_method
from openff_ml import InputError, ValenceSettings, refit_valence
from openff_ml.benchmarks.structures import benchmark_structures
from openff_ml.cli import main
from openff_ml.forcefields import load_force_field
from openff_ml.geometries import read_entries
from openff_ml.jobs import Runner
from openff_ml.refit.parameters import Parameters
from openff_ml.refit.torsion_types import propose_types
from openff_ml.refit.valence_fit import ValenceFit
from openff_ml.refit.valence_prior import Prior
from openff_ml.refit.valence_scans import order_fragments
from openff_ml.refit.valence_targets import make_target, valence_keys

SCANS = {"CCCC": (0, 1, 2, 3), "CCCCO": (0, 1, 2, 3), "CC(=O)NCC": (1, 3, 4, 5)}
GEOMETRIES = ("CCC", "CC(C)CO", "CCCC#N", "CCc1ccccc1", "CNC(=O)CC", "ClCCl")
METHOD = "gnn-am1bcc"
CHAIN = "[#6X4:1]-[#6X4:2]-[#6X4:3]-[#6X4:4]"


@pytest.fixture(scope="module")
def true():
    return with_charge_method("openff_unconstrained-2.3.0.offxml")


@pytest.fixture(scope="module")
def folder(true, tmp_path_factory):
    """Has the true force field's scans and minima, and a spoiled copy of it."""
    folder, spoiled = tmp_path_factory.mktemp("valence"), copy.deepcopy(true)
    (folder / "scans.sdf").write_text("".join(mm_records(true, *scan) for scan in SCANS.items()))
    (folder / "minima.sdf").write_text("".join(mm_records(true, s, None, 3) for s in GEOMETRIES))
    spoiled["Bonds"]["[#6X4:1]-[#6X4:2]"].length += Quantity(0.05, "angstrom")
    spoiled["Angles"]["[#1:1]-[#6X4:2]-[#1:3]"].angle -= Quantity(6, "degree")
    torsion = spoiled["ProperTorsions"][CHAIN]
    torsion.k = [k + Quantity(0.5, "kcal/mol") for k in torsion.k]
    spoiled.to_file(str(folder / "spoiled.offxml"))
    return folder


def labelled(force_field, folder):
    parameters = Parameters(force_field, valence_keys(force_field))
    entries, targets = read_entries([folder / "scans.sdf", folder / "minima.sdf"])[0], []
    for _, _, molecule, x, energies, dihedral in entries:
        reference = (dihedral, x, energies) if dihedral else ((), x[:1], energies[:1])
        targets.append(make_target(force_field, parameters.index, molecule, METHOD, reference))
    return parameters, targets


@pytest.mark.parametrize("kind", [slice(3), slice(3, None)], ids=["scans", "geometries"])
def test_gradients_agree_with_finite_differences(folder, tmp_path, kind):
    scans = 6 * read_entries([folder / "scans.sdf"])[0]
    wider, origins = propose_types(ForceField(str(folder / "spoiled.offxml")), scans)
    parameters, targets = labelled(wider, folder)
    runner, targets = Runner(tmp_path, 1, progress=False), targets[kind]
    prior = Prior(parameters, origins, targets, 1.0)
    fit = ValenceFit(prior, targets, [False] * len(targets), ValenceSettings(), runner)
    start = 0.1 * prior.is_free
    here = fit.visit(start, None, 1e-10)
    for section, name in dict.fromkeys((key.section, key.attribute) for key in parameters.keys):
        chosen = [(key.section, key.attribute) == (section, name) for key in parameters.keys]
        step = 0.01 * np.random.default_rng(0).normal(size=len(chosen)) * chosen * prior.is_free
        up, down = (fit.visit(start + sign * step, here, 1e-10).loss for sign in (1, -1))
        of_data = [here.gradient @ step - start @ step, (up - down) / 2 - start @ step]
        assert of_data[0] == pytest.approx(of_data[1], rel=0.02, abs=5e-5), section


def test_proposed_types_change_no_energy_and_leave_rings_alone(true, folder):
    scans = 6 * read_entries([folder / "scans.sdf"])[0]
    wider, origins = propose_types(true, scans)
    assert len(origins) > 10
    assert not propose_types(true, scans[:5])[1]
    for smiles, has_new in (("CC(=O)NCCCCO", True), ("C1CCCCC1", False)):
        molecule = to_openff(smiles)
        molecule.generate_conformers(n_conformers=1)
        topology, x = molecule.to_topology(), molecule.conformers[0].m_as("angstrom")
        old, new = (
            energy_and_forces(make_context(force_field.create_openmm_system(topology), x))[0]
            for force_field in (true, ForceField(wider.to_string()))
        )
        assert new == pytest.approx(old, abs=1e-6)
        used = {p.smirks for p in wider.label_molecules(topology)[0]["ProperTorsions"].values()}
        assert bool(used & set(origins)) == has_new


def test_a_new_type_tells_apart_what_an_old_one_cannot(true, tmp_path):
    """Sage has one type for all these chains, but in the data those with sulfur differ."""
    odd, pattern = copy.deepcopy(true), "[#6X4:1]-[#6X4:2]-[#6X4:3]-[#16X2:4]"
    term = {"periodicity": [1], "phase": [Quantity(0, "degree")], "idivf": [1]}
    odd["ProperTorsions"].add_parameter(
        {"smirks": pattern, "k": [Quantity(1.5, "kcal/mol")]} | term
    )
    chains = ("CCCS", "CCCSC", "CCCCl", "CCCBr")
    records = [mm_records(odd, smiles, (0, 1, 2, 3)) for smiles in chains]
    files = [tmp_path / f"{k}.sdf" for k in range(3)]
    for path in files:
        path.write_text("".join(records))
    errors = []
    for n in (0, 1):
        settings = ValenceSettings(held_out=0, n_new_types=n)
        outcome = refit_valence(files, tmp_path / str(n), settings, workers=1)
        errors.append(outcome.report["scores"][0]["after"])
    assert errors[1] < 0.05 < 0.2 < errors[0]
    old, new = (len(f["ProperTorsions"].parameters) for f in (true, outcome.force_field))
    assert new == old + 1
    written = str(tmp_path / "1/force-field.offxml")
    report, _ = benchmark_structures("torsions", files[:1], tmp_path / "b", written, workers=1)
    assert report["statistics"]["rmse_kcal_mol"]["value"] < 0.06


def test_a_few_scans_cover_every_kind_of_fragment():
    kinds = {f"[C]{k}": "common" for k in range(900)} | {f"[S]{k}": "rare" for k in range(9)}
    first = [kinds[smiles] for smiles in order_fragments(kinds)[:33]]
    assert (first.count("common"), first.count("rare")) == (30, 3)


@pytest.mark.parametrize("has_own_charges", [False, True])
def test_the_vector_gives_the_force_field_that_openmm_sees(true, folder, has_own_charges):
    start = copy.deepcopy(true)
    if has_own_charges:
        (amide := to_openff("CC(=O)NCC")).assign_partial_charges("gasteiger")
        library = start["LibraryCharges"]
        library.add_parameter(parameter=library.LibraryChargeType.from_molecule(amide))
    parameters, targets = labelled(start, folder)
    values = parameters.start * np.random.default_rng(0).uniform(0.9, 1, len(parameters.start))
    topology, target = to_openff("CC(=O)NCC").to_topology(), targets[2]
    written = ForceField(parameters.apply(values).to_string())
    context = make_context(written.create_openmm_system(topology), target.coordinates[0])
    found = target.at(values).evaluate(target.coordinates[:1])[0]
    assert found[0] == pytest.approx(energy_and_forces(context)[0], abs=1e-3)


def test_a_spoiled_force_field_finds_its_way_back(true, folder, tmp_path):
    files = [
        folder / "scans.sdf",
        folder / "minima.sdf",
        "--force-field",
        folder / "spoiled.offxml",
    ]
    options = ["--set", "held_out=0", "--set", "scan_weight=50", "--set", "geometry_weight=50"]
    command = [
        "refit",
        "valence",
        *map(str, files),
        *options,
        "--workers",
        "1",
        "-o",
        str(tmp_path),
    ]
    assert main(command) == 0
    found = ForceField(str(tmp_path / "force-field.offxml"))
    lengths = [f["Bonds"]["[#6X4:1]-[#6X4:2]"].length.m_as("angstrom") for f in (found, true)]
    assert lengths[0] == pytest.approx(lengths[1], abs=0.005)
    report = json.loads((tmp_path / "refit.json").read_text())
    assert len(report["scores"]) == 5
    for row in report["scores"]:
        assert row["after"] < 0.15 * row["before"], row["measure"]
    assert report["losses"] == sorted(report["losses"], reverse=True)
    assert "b1" in [p["id"] for p in report["parameters"][:3]]
    assert found["Bonds"]["[#6:1]-[#53:2]"].length == true["Bonds"]["[#6:1]-[#53:2]"].length
    assert all(p.angle.m == 180 for p in found["Angles"].parameters if p.angle.m > 175)

    assert main(command) == 0
    assert not (tmp_path / "earlier").exists()


def test_ani8_scans_can_be_the_data_and_some_are_held_out(tmp_path):
    settings = ValenceSettings(charge_method="gnn-resp", held_out=0.5, scan_weight=80)
    smiles = ["c1ccsc1C=O", "FCCF", "ClCC=O", "CSSC", "CB(O)O", "O=CC=O"]
    exclude = frozenset({"LEQAOMBKQFMDFZ"})  # glyoxal
    outcome = refit_valence([], tmp_path, settings, scan=smiles, exclude=exclude, workers=1)
    held_out, training = outcome.report["scores"]
    assert (held_out["set"], held_out["n"] + training["n"]) == ("held out", 4)
    assert training["after"] < 0.8 * training["before"]
    assert "does not cover B2" in outcome.errors[0]
    assert load_force_field(str(tmp_path / "force-field.offxml"), None)[1] == "gnn-resp-v1"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0 1 2 3", "0 1 2 4", "four bonded atoms"),
        ("<energy_kcal_mol>", "<energy>", "needs an energy_kcal_mol"),
        ("\nCCCCO\n", "\nCCCC\n", "differ from those of the first record"),
    ],
)
def test_a_bad_scan_is_named_and_the_rest_are_read(folder, tmp_path, old, new, words):
    text = (folder / "scans.sdf").read_text()
    (path := tmp_path / "bad.sdf").write_text(text.replace(old, new, 1))
    entries, (error,) = read_entries([path])
    assert len(entries) == 2
    assert "bad.sdf, record" in error
    assert words in error


def test_nothing_to_fit_is_refused(tmp_path):
    (path := tmp_path / "flat.smi").write_text("CCO\n")
    with pytest.raises(InputError, match="needs coordinates"):
        refit_valence([path], tmp_path / "out")


def openmm_profile_rmse(system, entry):
    """Fixes the dihedral's atoms, holds the other heavy ones, and minimises with OpenMM."""
    for atom in entry.dihedral:
        system.setParticleMass(atom, 0)
    energies = []
    for positions in entry.coordinates:
        tether, held = (
            openmm.CustomExternalForce("209.2 * ((x-a)^2+(y-b)^2+(z-c)^2)"),
            copy.copy(system),
        )
        for name in "abc":
            tether.addPerParticleParameter(name)
        for atom in np.flatnonzero(atomic_numbers(entry.molecule) > 1).tolist():
            tether.addParticle(atom, positions[atom] / 10)
        held.addForce(tether)
        openmm.LocalEnergyMinimizer.minimize(context := make_context(held, positions), 0.01)
        relaxed = 10 * context.getState(getPositions=True).getPositions(asNumpy=True)._value
        energies.append(energy_and_forces(make_context(system, relaxed))[0])
    return np.std(energies - entry.energies)


@pytest.mark.parametrize("method", [None, "force-field"], ids=["ours", "openmm"])
def test_benchmarked_profiles_are_those_of_openmm(folder, tmp_path, method):
    spoiled, data = str(folder / "spoiled.offxml"), [folder / "scans.sdf"]
    report, _ = benchmark_structures("torsions", data, tmp_path, spoiled, method, workers=1)
    for row, entry in zip(report["molecules"], read_entries(data)[0], strict=True):
        system = ForceField(spoiled).create_openmm_system(to_openff(entry.name).to_topology())
        assert row["rmse_kcal_mol"] == pytest.approx(openmm_profile_rmse(system, entry), abs=0.02)


def test_benchmarked_conformers_are_perfect_only_for_the_true_force_field(folder, tmp_path):
    means = []
    for name in ("openff-2.3.0.offxml", str(folder / "spoiled.offxml")):
        arguments = [str(folder / "minima.sdf"), "--force-field", name, "-o", str(tmp_path)]
        assert main(["benchmark", "conformers", *arguments, "--workers", "1"]) == 0
        statistics = json.loads((tmp_path / "benchmark.json").read_text())["statistics"]
        means.append(np.array([interval["value"] for interval in statistics.values()]))
    assert means[0] == pytest.approx([0, 0, 0], abs=0.002)
    assert (means[1] > [0.02, 0.02, 0.002]).all()
    assert (tmp_path / "benchmark.html").read_text().count("Cumulative distribution") == 3
