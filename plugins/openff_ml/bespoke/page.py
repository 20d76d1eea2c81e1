"""Renders a report or a scan as one self-contained HTML page."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup
from rdkit import Chem
from rdkit.Chem.Draw import rdMolDraw2D

from openff_ml import pages
from openff_ml.readers import from_smiles

_TINTS = {
    "scanned": (0.55, 0.78, 0.95),
    "fitted": (0.55, 0.78, 0.95),
    "kept": (0.65, 0.87, 0.68),
    "uncovered": (0.99, 0.78, 0.45),
    "untrusted": (0.99, 0.78, 0.45),
    "failed": (0.99, 0.78, 0.45),
}


def render_page(report: Mapping[str, Any], name: str) -> str:
    """Fills in the template of a page's name."""
    return pages.render_page(
        f"bespoke/{name}",
        report,
        draw_ligand=_draw_ligand,
        draw_fragment=functools.cache(_draw_fragment),
        profile_axes=_profile_axes,
    )


def _draw_ligand(ligand: Mapping[str, Any]) -> Markup:
    bonds = [bond for bond in ligand["bonds"] if bond["status"] in _TINTS]
    molecule = from_smiles(ligand["mapped_smiles"])
    for atom in molecule.GetAtoms():
        atom.SetProp("atomNote", str(atom.GetIdx() + 1))
    return _draw(
        molecule, {tuple(bond["atoms"]): _TINTS[bond["status"]] for bond in bonds}, 520, 340
    )


def _draw_fragment(smiles: str, status: str) -> Markup:
    return _draw(from_smiles(smiles), {(0, 1): _TINTS[status]}, 260, 210)


def _draw(
    molecule: Chem.Mol, tints: Mapping[tuple[int, ...], tuple[float, ...]], width: int, height: int
) -> Markup:
    for atom in molecule.GetAtoms():
        atom.SetIntProp("index", atom.GetIdx())
    molecule = rdMolDraw2D.PrepareMolForDrawing(Chem.RemoveHs(molecule))
    new = {a.GetIntProp("index"): a.GetIdx() for a in molecule.GetAtoms() if a.HasProp("index")}
    colours = {
        molecule.GetBondBetweenAtoms(new[i], new[j]).GetIdx(): tint
        for (i, j), tint in tints.items()
    }
    canvas = rdMolDraw2D.MolDraw2DSVG(width, height)
    options = canvas.drawOptions()
    options.clearBackground, options.annotationFontScale = False, 0.7
    options.highlightBondWidthMultiplier = 16
    canvas.DrawMolecule(molecule, [], list(colours), {}, colours)
    canvas.FinishDrawing()
    drawing = canvas.GetDrawingText()
    # RDKit draws only element symbols and numbers, so none of the user's text is in it.
    return Markup(drawing[drawing.index("<svg") :])


def _profile_axes(profiles: Mapping[str, Sequence[Any]]) -> tuple[pages.Axis, pages.Axis]:
    """Returns axes that span the trusted part of some profiles."""
    shown = [k for k, fault in enumerate(profiles["left_out"]) if fault != "bonds changed"] or [0]
    values = [profiles[name][k] for name in ("reference", "before", "after") for k in shown]
    angles = pages.Axis([0], 44, 428)
    angles.ticks = [-180, -90, 0, 90, 180]
    return angles, pages.Axis(values, 176, 10, least_span=1)
