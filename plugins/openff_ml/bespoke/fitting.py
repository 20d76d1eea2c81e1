"""Fits the torsions around each bond to its scans."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from openff.toolkit import ForceField
from openff.toolkit.utils.exceptions import OpenFFToolkitException

from openff_ani.geometry import Floats, dihedrals
from openff_ani.minimise import Minima, minimise
from openff_ani.molecules import atomic_numbers, bond_indices
from openff_gnncharges.predict import charge_molecule
from openff_ml import __version__, mm
from openff_ml.bespoke.rotors import Rotor, quartets_around
from openff_ml.bespoke.settings import Settings
from openff_ml.jobs import Runner
from openff_ml.readers import from_smiles
from openff_ml.storage import Arrays

PERIODICITIES = np.arange(1, 5)

_TETHER = 1.0  # kcal/mol/Å² on heavy atoms, which keeps MM in the reference's basin
_ERROR = 0.5  # kcal/mol; the typical error of a profile, which weighs the data against the prior
_INDEPENDENT_POINTS = 24  # what a scan is worth, however finely it is sampled
_HALF_WEIGHT_AT = 10.0  # kcal/mol above the minimum
_USABLE_SHARE = 2 / 3
_WORTHWHILE_SHARE = 0.9  # of the RMSE; a fit that leaves more is not kept

_parse_force_field = functools.lru_cache(maxsize=1)(ForceField)


def fit_fragments(
    rotors: Sequence[Rotor],
    scans: Mapping[str, Arrays],
    force_field: ForceField,
    settings: Settings,
    runner: Runner,
) -> dict[str, Arrays]:
    """Returns the result of `FitTorsions` for each `Rotor.smiles`, with just its own profiles."""
    isomers: dict[str, list[str]] = {}
    for graph, smiles in sorted({(rotor.graph, rotor.smiles) for rotor in rotors}):
        isomers.setdefault(graph, []).append(smiles)

    xml, jobs, results = force_field.to_string(), {}, {}
    for graph, members in isomers.items():
        own = tuple(scans[smiles] for smiles in members)
        try:
            charges = charge_molecule(from_smiles(graph), settings.charge_method).round(6)
        except ValueError as error:
            own, charges = ({"error": np.array(str(error))},), np.empty(0)
        if failures := [scan for scan in own if "error" in scan]:
            results[graph] = failures[0]
        else:
            jobs[graph] = FitTorsions(graph, charges, own, xml, settings)
    results.update(zip(jobs, runner.run(list(jobs.values()), "Fitting"), strict=True))

    fits = {}
    for graph, result in results.items():
        for row, smiles in enumerate(isomers[graph]):
            if "error" in result:
                fits[smiles] = _verdict("failed", f"Its fragment failed: {result['error']}")
            else:
                fits[smiles] = result | {k: result[k][row] for k in ("usable", "before", "after")}
    return fits


@dataclass(frozen=True)
class FitTorsions:
    """Fits one set of terms to the scans of all the stereoisomers of a fragment.

    SMIRKS do not tell stereoisomers apart, so they have to share their terms. Phases stay at 0 or
    180°, which gives mirror images the same energy.
    """

    graph: str
    charges: Floats
    scans: tuple[Arrays, ...]
    force_field_xml: str
    settings: Settings
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the profiles, and the new terms if they are to be kept.

        Returns:
            Just an ``error``, or else ``status``, ``reason`` and the ``(n_scans, n_points)`` arrays
            ``usable``, ``before`` and ``after``. If the status is ``fitted``, also the ``atoms``
            and ``values`` of all `mm.Terms` around the bond.
        """
        try:
            return self._fit()
        except (ValueError, RuntimeError, OpenFFToolkitException) as error:
            return {"error": np.array(str(error))}

    def _fit(self) -> Arrays:
        molecule, force_field = from_smiles(self.graph), _parse_force_field(self.force_field_xml)
        labels = mm.label(force_field, molecule)
        base = mm.build_system(force_field, molecule, labels, self.charges)
        reference, spread, coordinates, converged, intact = (
            np.array([scan[name] for scan in self.scans])
            for name in ("energies", "uncertainty", "coordinates", "converged", "intact")
        )
        quartets = quartets_around(molecule, 0, 1)

        def relax(system: mm.MMSystem) -> Minima:
            starts = coordinates.reshape(-1, *coordinates.shape[2:])
            tethers = _TETHER * (atomic_numbers(molecule) > 1)
            bonds = bond_indices(molecule)
            return minimise(system.evaluate, starts, bonds, held=quartets[:1], tethers=tethers)

        relaxed = relax(base)
        before = relaxed.energies.reshape(reference.shape)
        usable = converged & intact & (spread <= self.settings.max_spread)
        profiles = {"usable": usable, "before": before, "after": before}
        if usable.mean(1).min() < _USABLE_SHARE:
            return _verdict("untrusted", "Too few points of its scan can be trusted.") | profiles
        errors = np.array([rmse(*rows) for rows in zip(before, reference, usable, strict=True)])
        if errors.max() <= max(self.settings.tolerance, np.sqrt(np.mean(spread[usable] ** 2))):
            reason = "The base force field is within the reference's own error."
            return _verdict("kept", reason) | profiles

        membership = _sort_into_kinds(self.charges[np.array(quartets)])
        weights = usable / (1 + (reference / _HALF_WEIGHT_AT) ** 2)
        amplitudes = np.zeros((membership.shape[1], len(PERIODICITIES)))
        # The energy is linear in the amplitudes at fixed geometry, and geometries barely follow.
        for _ in range(2):
            turns = dihedrals(relaxed.coordinates, np.array(quartets))[0]
            design = np.einsum("pqn,qk->pkn", np.cos(turns[:, :, None] * PERIODICITIES), membership)
            design = design.reshape(*reference.shape, -1)
            wanted = (
                reference - relaxed.energies.reshape(reference.shape) + design @ amplitudes.ravel()
            )
            widths = self.settings.prior_width / np.sqrt(membership.sum(0))[:, None] / PERIODICITIES
            amplitudes = _ridge(design, wanted, weights, widths.ravel()).reshape(amplitudes.shape)
            system = _with_cosines(base, quartets, membership @ amplitudes)
            relaxed = relax(system)

        after = relaxed.energies.reshape(reference.shape)
        left = np.array([rmse(*rows) for rows in zip(after, reference, usable, strict=True)])
        if not ((left <= errors).all() and left.sum() <= _WORTHWHILE_SHARE * errors.sum()):
            return (
                _verdict("kept", "Its error is not one that torsion terms can remove.") | profiles
            )
        terms = [
            (quartet, term)
            for quartet, added in zip(quartets, membership @ amplitudes, strict=True)
            for term in _merge(mm.fourier_terms(labels["ProperTorsions"][quartet], 1), added)
        ]
        fitted = mm.make_terms(terms, 4, 3)._asdict()
        return _verdict("fitted", "") | profiles | {"after": after} | fitted


def rmse(energies: Floats, reference: Floats, usable: NDArray[np.bool_]) -> float:
    """Returns the RMS difference of two profiles at the usable points, less its mean."""
    return float(np.std((energies - reference)[usable]))


def _verdict(status: str, reason: str) -> Arrays:
    return {"status": np.array(status), "reason": np.array(reason)}


def _sort_into_kinds(charges: Floats) -> NDArray[np.bool_]:
    """Returns which of some torsions, given their atoms' charges, are of each kind.

    Atoms that the charge network cannot tell apart are equivalent. Unlike a symmetry of the
    drawing, that also holds for the two oxygens of a nitro group.
    """
    gaps = [np.abs(charges[:, None] - other).max(2) for other in (charges, charges[:, ::-1])]
    kinds = (np.minimum(*gaps) < 1e-5).argmax(1)
    return np.asarray(kinds[:, None] == np.unique(kinds))


def _ridge(design: Floats, wanted: Floats, weights: Floats, widths: Floats) -> Floats:
    """Solves a weighted least-squares problem with a Gaussian prior and an offset for each scan."""
    table = np.concatenate([design, wanted[:, :, None]], axis=2)
    shares = (weights / weights.sum(1, keepdims=True))[:, :, None]
    table = (
        (table - (table * shares).sum(1, keepdims=True))
        * np.sqrt(shares * _INDEPENDENT_POINTS)
        / _ERROR
    )
    rows = table.reshape(-1, table.shape[2])
    left, right = rows[:, :-1], rows[:, -1]
    return np.linalg.solve(left.T @ left + np.diag(widths**-2.0), left.T @ right)


def _merge(terms: list[tuple[float, int, float]], added: Floats) -> list[tuple[float, int, float]]:
    """Adds cosines to a torsion's terms. The sum differs from theirs only by a constant."""
    cosines = dict(zip(PERIODICITIES.tolist(), added.tolist(), strict=True))
    others = []
    for k, n, phase in terms:
        if abs(np.sin(phase)) < 1e-9:
            cosines[n] = cosines.get(n, 0.0) + k * np.cos(phase)
        else:
            others.append((k, n, phase))
    return [(abs(k), n, 0.0 if k >= 0 else np.pi) for n, k in sorted(cosines.items())] + others


def _with_cosines(
    system: mm.MMSystem, quartets: Sequence[Sequence[int]], amplitudes: Floats
) -> mm.MMSystem:
    """Adds ``k (1 + cos nθ)`` terms, with ``(n_quartets, n_periodicities)`` values of ``k``."""
    atoms = np.repeat(quartets, len(PERIODICITIES), axis=0)
    values = [amplitudes.ravel(), np.tile(PERIODICITIES, len(quartets)), np.zeros(len(atoms))]
    old = system.torsions
    torsions = mm.Terms(
        np.concatenate([old.atoms, atoms]), np.concatenate([old.values, values], axis=1)
    )
    return dataclasses.replace(system, torsions=torsions)
