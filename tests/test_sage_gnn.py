"""The force field that ships."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, assert_runs, system_charges, to_openff
from openff.toolkit import ForceField, Topology

from openff_gnncharges import predict_charges
from openff_ml.smirks import match_parameters

NAME, TWIN = "sage-gnn-1.0.0.offxml", "sage-gnn_unconstrained-1.0.0.offxml"
LIGANDS = (
    "Cc1cc(NS(=O)(=O)c2ccc(N)cc2)no1",
    "CCOP(=O)(OC)OCC#N",
    "[NH3+]CC(=O)N1CCCC1C(=O)[O-]",
    "CC#CC(=O)NC(=S)N=C=O",
)


def test_both_files_work_by_name_with_no_import_of_ours(tmp_path):
    script = f"""
from openff.toolkit import ForceField, Molecule
for name, n_constraints in (("{NAME}", 6), ("{TWIN}", 0)):
    system = ForceField(name).create_openmm_system(Molecule.from_smiles("CCO").to_topology())
    assert system.getNumConstraints() == n_constraints
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_twin_lacks_only_the_constraints_of_hydrogens():
    force_field = ForceField(NAME)
    del force_field["Constraints"].parameters["[#1:1]-[*:2]"]
    assert force_field.to_string() == ForceField(TWIN).to_string()


def test_its_vdw_terms_are_sages_but_for_the_reported_refit():
    def read(name):
        return {
            (p.id, attribute): getattr(p, attribute).m_as(unit)
            for p in ForceField(name)["vdW"].parameters
            for attribute, unit in (("sigma", "angstrom"), ("epsilon", "kcal/mol"))
        }

    report = json.loads((ROOT / "devtools/labels/vdw-refit.json").read_text())
    moved = {(p["id"], p["attribute"]): p["after"] for p in report["parameters"]}
    assert read(NAME) == pytest.approx(read("openff-2.3.0.offxml") | moved, abs=1e-5)


def test_it_serves_a_peptide_a_ligand_water_and_ions_together():
    peptide = Topology.from_pdb(ROOT / "examples/peptide.pdb").molecule(0)
    charged = [peptide, to_openff(LIGANDS[0])]
    topology = Topology.from_molecules([*charged, to_openff("O"), to_openff("[Cl-]")])
    expected = np.concatenate([*predict_charges(charged), [-0.834, 0.417, 0.417, -1]])
    system = ForceField(NAME).create_openmm_system(topology)
    assert system_charges(system) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("smiles", LIGANDS)
def test_it_narrows_sages_types(smiles):
    old, new = (
        match_parameters(ForceField(name), to_openff(smiles).to_rdkit())["ProperTorsions"]
        for name in ("openff-2.3.0.offxml", NAME)
    )
    assert {q: p.id.split("-")[0] for q, p in new.items()} == {q: p.id for q, p in old.items()}


@pytest.mark.parametrize("smiles", LIGANDS)
def test_its_dynamics_are_stable(smiles):
    molecule = to_openff(smiles)
    system = ForceField(NAME).create_openmm_system(molecule.to_topology())
    assert_runs(system, molecule.conformers[0].m_as("angstrom"), 5)
