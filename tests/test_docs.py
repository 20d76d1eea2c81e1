import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers

import openff_ani
import openff_gnncharges
import openff_ml
from openff_ani.molecules import embed
from openff_ml.cli import make_parser

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES
}


@pytest.mark.parametrize("page", [name for name, blocks in SCRIPTS.items() if blocks])
def test_the_python_on_each_page_runs(page, tmp_path):
    if page == "evaluator.md":
        pytest.importorskip("openff.evaluator", reason="OpenFF Evaluator is optional")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    subprocess.run([sys.executable, "-c", "\n".join(SCRIPTS[page])], cwd=tmp_path, check=True)


def test_every_command_on_the_pages_is_one_that_we_take():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^(?:devtools/run )?openff-ml (.*)", text, re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        assert make_parser().parse_args(shlex.split(command, comments=True)).run


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    assert not {*openff_ani.__all__, *openff_gnncharges.__all__, *openff_ml.__all__} - words


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def run_protein_example(pdb, output):
    command = [sys.executable, ROOT / "examples/protein_ligand.py", pdb, "-o", output]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    n_atoms, energy = re.search(r"(\d+) atoms ran .* energy (\S+) kcal", printed).groups()
    # Liquid water has about -3.2 kcal/mol an atom.
    assert -4 < float(energy) / int(n_atoms) < -2
    return printed


def test_the_protein_example_on_a_peptide(tmp_path):
    peptide = embed(Chem.AddHs(Chem.MolFromSequence("AFS"), addResidueInfo=True), 1, seed=1)
    rdForceFieldHelpers.MMFFOptimizeMolecule(peptide)
    Chem.MolToPDBFile(peptide, str(tmp_path / "peptide.pdb"))
    assert "Charged 44 atoms" in run_protein_example(tmp_path / "peptide.pdb", tmp_path)


def test_the_protein_example_on_t4_lysozyme(data, tmp_path):
    printed = run_protein_example(data / "proteins/t4-lysozyme.pdb", tmp_path)
    assert re.search(r"Charged 26\d\d atoms; they sum to \+\d\.000", printed)
