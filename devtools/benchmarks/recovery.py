"""Spoils chlorine's vdW terms, and refits them to densities simulated with the true ones."""

import argparse
from dataclasses import replace
from pathlib import Path

from openff.toolkit import ForceField

from openff_ml import VdwSettings, refit_vdw

_SAGE, _CHLORINE = "openff-2.3.0.offxml", "[#17:1]"
_HEADINGS = "Temperature (K),Pressure (kPa),Component 1,Mole Fraction 1,Density Value (g / ml)"
# Expansion with heat tells of ε, and so separates it from σ.
_TEMPERATURES = (260, 290, 320, 350, 380, 410)


def recover(folder: Path) -> None:
    """Prints the terms as multiples of the true ones."""
    folder.mkdir(parents=True, exist_ok=True)
    table, spoiled_file = folder / "densities.csv", folder / "spoiled.offxml"

    def write(densities: dict[float, float]) -> None:
        rows = (f"{t},1000,ClC(Cl)(Cl)Cl,1,{density}" for t, density in densities.items())
        table.write_text("\n".join((_HEADINGS, *rows)))

    settings = VdwSettings(held_out=0, ns=0.1)
    write(dict.fromkeys(_TEMPERATURES, 1.0))
    # So narrow a prior lets nothing move, and another seed keeps the samples independent.
    true = refit_vdw([table], folder / "true", replace(settings, prior_scale=1e-3, seed=1))
    assert not isinstance(true, list)
    write({t: p["before"] for t, p in zip(_TEMPERATURES, true.report["properties"], strict=True)})
    spoiled = ForceField(_SAGE)
    spoiled["vdW"][_CHLORINE].rmin_half *= 1.04
    spoiled["vdW"][_CHLORINE].epsilon *= 0.85
    spoiled.to_file(str(spoiled_file))
    refit_vdw([table], folder / "fit", replace(settings, force_field=str(spoiled_file)))
    sage = ForceField(_SAGE)["vdW"][_CHLORINE]
    for path in (spoiled_file, folder / "fit/force-field.offxml"):
        found = ForceField(str(path))["vdW"][_CHLORINE]
        sigma, epsilon = (found.sigma / sage.sigma).m, (found.epsilon / sage.epsilon).m
        print(f"{path.name}: σ {sigma:.3f}, ε {epsilon:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the simulations, so that a run resumes")
    recover(parser.parse_args().folder)
