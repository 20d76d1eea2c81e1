import json

import numpy as np
import pytest
from scipy import stats

from openff_ml import HydrationSettings, InputError
from openff_ml.benchmarks.groups import functional_groups
from openff_ml.benchmarks.hydration import choose_measurements
from openff_ml.cli import main
from openff_ml.properties.evaluator_json import to_evaluator_json
from openff_ml.properties.reading import read_properties
from openff_ml.readers import from_smiles

PLAIN = "name,smiles,expt_dg_kcal_mol,expt_uncertainty\nethanol,OCC,-5.0,0.6\nmethane,C,2.0,\n"
EVALUATOR = (
    "Id,Temperature (K),Pressure (kPa),Phase,N Components,Component 1,Role 1,Mole Fraction 1,"
    "Component 2,Role 2,Mole Fraction 2,Density Value (kg / m**3),Density Uncertainty (kg / m**3),"
    "EnthalpyOfMixing Value (kJ / mol),Source\n"
    "a,300,101,Liquid,1,CO,Solvent,1.0,,,,790,1,,10.1000/x\n"
    "b,300,101,Liquid,2,O,Solvent,0.25,OC,Solvent,0.75,,,-0.5,a book\n"
)


def read(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text.encode())
    properties, errors = read_properties(tmp_path / name)
    return [p[2:-1] for p in properties], errors


def test_a_plain_table_is_in_kcal_and_may_lack_uncertainties(tmp_path):
    (ethanol, methane), errors = read(tmp_path, PLAIN)
    assert not errors
    assert ethanol[2] == "CCO"
    assert ethanol[-2:] == pytest.approx((-20.92, 2.5104))
    assert methane[-1] is None
    assert read(tmp_path, PLAIN.replace("kcal", "kJ"))[0][0][-2] == -5


@pytest.mark.parametrize("clean", [PLAIN, EVALUATOR])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "My data\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t").replace("\t-", "\t−"),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
        lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    ],
)
def test_tables_as_people_save_them(tmp_path, clean, change):
    assert read(tmp_path, change(clean)) == read(tmp_path, clean)


def test_freesolvs_own_layout(tmp_path):
    text = (
        "#Hydration free energies\n# compound id; SMILES; iupac name; experimental value "
        "(kcal/mol); experimental uncertainty (kcal/mol); experimental reference\n"
        "x_1; CCO; ethanol; -5.0; 0.6; 10.1000/x\n"
    )
    assert read(tmp_path, text, "database.txt")[0] == read(tmp_path, PLAIN)[0][:1]


def test_evaluators_json_keeps_everything(tmp_path):
    (density, mixing), _ = found = read(tmp_path, EVALUATOR)
    assert density[-2:] == pytest.approx((0.79, 0.001))
    assert mixing[1] == (("CO", 0.75), ("O", 0.25))
    text = to_evaluator_json(read_properties(tmp_path / "table.csv")[0])
    assert read(tmp_path, text, "set.json") == found


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("a,C(,1,1", "not a valid SMILES"),
        ("a,C,,1", "value is missing"),
        ('a,C,"1,5",1', "'1,5' is not a number"),
        ("a,C,1,5,1", "5 cells, and there are 4 headings"),
        ("a,C,1", "3 cells"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_read(tmp_path, row, words):
    properties, (error,) = read(tmp_path, PLAIN + row)
    assert len(properties) == 2
    assert "table.csv, line 4" in error
    assert words in error


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("smiles,expt_a,expt_b\nC,1,2", "a.csv", "has expt_a and expt_b"),
        ("C,1\n", "a.csv", "no row of headings"),
        ("[1]", "a.json", "not an Evaluator data set"),
        ('{"entries": [{}]}', "a.json", "record 1: it has no 'property_type'"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, name, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text, name)


@pytest.mark.parametrize(("name", "n"), [("sage-train-v1", 1032), ("sage-fsolv-test-v1", 87)])
def test_both_forms_of_sages_sets_agree(data, name, n):
    forms = [read_properties(data / f"properties/{name}.{suffix}") for suffix in ("csv", "json")]
    assert [(len(properties), errors) for properties, errors in forms] == [(n, [])] * 2
    for first, second in zip(forms[0][0], forms[1][0], strict=True):
        assert (first.kind, first.solute) == (second.kind, second.solute)
        assert dict(first.solvents) == pytest.approx(dict(second.solvents))
        assert first[5:9] == pytest.approx(second[5:9])


def test_a_data_set_can_name_a_subset(tmp_path):
    (table := tmp_path / "table.csv").write_text(PLAIN)
    in_water = {"solvents": (("O", 1.0),), "temperature": 298.15, "pressure": 101.0}
    methane = read_properties(table)[0][1]
    (subset := tmp_path / "set.json").write_text(to_evaluator_json([methane._replace(**in_water)]))
    assert choose_measurements(table, HydrationSettings(), subset) == ([methane], [])


def test_the_benchmarks_statistics(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(-4, 3, 20).round(2)
    y = (x + rng.normal(0.5, 1, 20)).round(2)
    smiles = [f"{'C' * k}{end}" for k in range(1, 11) for end in "ON"]
    for name, values in (("expt", x), ("dg_kcal_mol", y)):
        rows = [f"<i>{s},{s},{value}" for s, value in zip(smiles, values, strict=True)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"name,smiles,{name}", *rows]))
    files = [tmp_path / "expt.csv", "--calculated", tmp_path / "dg_kcal_mol.csv", "-o", tmp_path]
    assert main(["benchmark", "hydration", *map(str, files)]) == 0
    report = json.loads((tmp_path / "benchmark.json").read_text())
    expected = {
        "rmse": np.sqrt(np.mean((x - y) ** 2)),
        "mean_error": np.mean(y - x),
        "r2": stats.linregress(x, y).rvalue ** 2,
        "tau": stats.kendalltau(x, y)[0],
    }
    for name, value in expected.items():
        found = report["statistics"][name]
        assert found["low"] < found["value"] == pytest.approx(value, abs=1e-3)
        assert found["value"] < found["high"]
    width = report["statistics"]["mean_error"]["high"] - report["statistics"]["mean_error"]["low"]
    assert width == pytest.approx(3.92 * stats.sem(y - x), rel=0.2)
    assert report["groups"]["alcohol"]["mean_error"]["value"] == pytest.approx(
        np.mean((y - x)[::2])
    )
    assert "<i>" not in (tmp_path / "benchmark.html").read_text()
    assert len(read_properties(tmp_path / "estimated.json")[0]) == 20


@pytest.mark.parametrize(
    ("smiles", "groups"),
    [
        ("CCCC", ["alkane"]),
        ("CC(=O)OC", ["ester"]),
        ("CC(=O)NC", ["amide"]),
        ("O=Cc1ccc(O)cc1", ["aromatic carbocycle", "phenol", "aldehyde"]),
        ("C1COCCN1", ["ether", "alkyl amine"]),
    ],
)
def test_functional_groups(smiles, groups):
    assert functional_groups(from_smiles(smiles)) == groups
