import numpy as np
import openmm
import pytest
from helpers import conformers, energy_and_forces, make_context, to_openff
from openff.toolkit import ForceField, Quantity
from rdkit.Chem import rdMolTransforms

from openff_ani.geometry import dihedrals
from openff_ani.minimise import minimise
from openff_ani.molecules import bond_indices, embed
from openff_gnncharges import predict_charges, with_charge_method
from openff_ml import InputError, mm
from openff_ml.readers import from_smiles


@pytest.fixture(scope="module")
def sage():
    return with_charge_method("openff_unconstrained-2.3.0.offxml")


def both_systems(force_field, smiles):
    molecule = from_smiles(smiles)
    labels, (charges,) = mm.label(force_field, molecule), predict_charges([molecule])
    ours = mm.build_system(force_field, molecule, labels, charges)
    return ours, force_field.create_openmm_system(to_openff(smiles).to_topology())


@pytest.mark.parametrize(
    "smiles",
    ["CC(=O)Nc1ccc(O)cc1", "N#CC1CC1S(=O)(=O)N", "[NH3+]C(CBr)C(=O)[O-]", "COP(=O)(O)OC", "C"],
)
def test_energies_and_forces_agree_with_openmm(sage, smiles):
    ours, theirs = both_systems(sage, smiles)
    x = conformers(smiles, 3)[1]
    x += np.random.default_rng(0).normal(0, 0.08, x.shape)
    for conformer, energy, forces in zip(x, *ours.evaluate(x), strict=True):
        expected = energy_and_forces(make_context(theirs, conformer))
        assert energy == pytest.approx(expected[0], abs=1e-4)
        assert forces == pytest.approx(expected[1], abs=1e-4)


@pytest.mark.parametrize("smiles", ["CC(=O)NCC#N", "N"])
def test_the_hessian_is_the_slope_of_the_forces(sage, smiles):
    system, rng = both_systems(sage, smiles)[0], np.random.default_rng(0)
    (x,) = conformers(smiles)[1]
    x, step = x + rng.normal(0, 0.1, x.shape), rng.normal(0, 1, x.shape)
    before, after = system.evaluate(np.array([x - 1e-5 * step, x + 1e-5 * step]))[1]
    expected = (before - after).ravel() / 2e-5
    assert system.hessian(x) @ step.ravel() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("smiles", ["CC(=O)Nc1ccc(O)cc1", "N#CCc1ccccc1", "CC#CCO"])
def test_openmm_cannot_improve_on_our_minima(sage, smiles):
    ours, theirs = both_systems(sage, smiles)
    start = conformers(smiles, 3)[1]
    minima = minimise(ours.evaluate, start, bond_indices(from_smiles(smiles)), tolerance=1e-5)
    assert minima.converged.all()
    for conformer, energy in zip(minima.coordinates, minima.energies, strict=True):
        context = make_context(theirs, conformer)
        openmm.LocalEnergyMinimizer.minimize(context, 0.1)
        assert energy_and_forces(context)[0] == pytest.approx(energy, abs=0.02)


@pytest.mark.parametrize(
    "smiles",
    ["c1ccc2[nH]ccc2c1", "O=c1cccc[nH]1", "c1ccc2cccc2cc1", "C[S@](=O)c1nc[nH+]o1", "O", "CN=C=S"],
)
def test_we_match_the_parameters_that_the_toolkit_does(sage, smiles):
    (expected,) = sage.label_molecules(to_openff(smiles).to_topology())
    labels = mm.label(sage, from_smiles(smiles))
    assert bool(labels.pop("LibraryCharges")) == bool(expected["LibraryCharges"])
    for section, found in labels.items():
        assert found == dict(expected[section]), section


def test_the_minimiser_converges_on_noisy_energies(sage):
    system, rng = both_systems(sage, "CCCO")[0], np.random.default_rng(0)

    def noisy(x):
        energies, forces = system.evaluate(x)
        return energies + rng.normal(0, 0.03, len(x)), forces

    start, bonds = conformers("CCCO", 8)[1], bond_indices(from_smiles("CCCO"))
    found, exact = (minimise(surface, start, bonds) for surface in (noisy, system.evaluate))
    assert found.converged.all()
    assert system.evaluate(found.coordinates)[0] == pytest.approx(exact.energies, abs=0.02)


def test_dihedrals_have_rdkits_sign():
    molecule = embed(from_smiles("FC(Cl)C(O)N"), 1, seed=1)
    conformer = molecule.GetConformer()
    ours = dihedrals(conformer.GetPositions()[None], np.array([[0, 1, 3, 4]]))[0]
    assert ours.item() == pytest.approx(rdMolTransforms.GetDihedralRad(conformer, 0, 1, 3, 4))


def test_what_we_would_get_wrong_is_refused(sage):
    with pytest.raises(InputError, match="VirtualSites"):
        mm.check_supported(
            with_charge_method(ForceField("openff-2.3.0.offxml", "opc.offxml")), "OPC"
        )
    shifted = with_charge_method(sage)
    increments = [Quantity(q, "elementary_charge") for q in (0.1, -0.1)]
    shifted["ChargeIncrementModel"].add_parameter(
        {"smirks": "[#6:1]-[#8:2]", "charge_increment": increments}
    )
    with pytest.raises(InputError, match="charge increments"):
        mm.check_supported(shifted, "shifted")
    (divided := with_charge_method(sage))["ImproperTorsions"].default_idivf = 1
    with pytest.raises(InputError, match="default_idivf"):
        mm.check_supported(divided, "divided")
    with pytest.raises(InputError, match="does not cover B2"):
        mm.label(sage, from_smiles("CB(C)C"))
