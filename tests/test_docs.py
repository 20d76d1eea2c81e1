import glob
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

import openff_ani
import openff_gnncharges
import openff_ml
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


def shell_examples():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    return [shlex.split(line, comments=True) for line in blocks.splitlines()]


def test_every_command_on_the_pages_is_one_that_we_take():
    commands = [words[2:] for words in shell_examples() if words[1] == "openff-ml"]
    assert len(commands) > 10
    for command in commands:
        assert make_parser().parse_args(command).run


def named_files():
    words = [word for words in shell_examples() for word in words]
    return filter(re.compile(r"\.(smi|sdf|pdb|csv|txt|gz|py|xyz|offxml)$").search, words)


def test_every_file_in_those_commands_is_there_or_comes_from_another():
    for word in named_files():
        assert word.startswith(("example-output/", "$DATA/")) or (ROOT / word).exists(), word


def test_every_data_set_in_those_commands_is_there(data):
    for word in named_files():
        assert "$DATA/" not in word or glob.glob(word.replace("$DATA", str(data))), word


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
    printed = run_protein_example(ROOT / "examples/peptide.pdb", tmp_path)
    assert "Charged 66 atoms; they sum to +1.000" in printed


def test_the_protein_example_on_t4_lysozyme(data, tmp_path):
    printed = run_protein_example(data / "proteins/t4-lysozyme.pdb", tmp_path)
    assert re.search(r"Charged 26\d\d atoms; they sum to \+\d\.000", printed)
