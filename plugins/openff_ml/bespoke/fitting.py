"""Fits the torsions of all ligands together, and gives each scanned bond its verdict."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from openff_ani.geometry import Floats
from openff_ml import mm
from openff_ml.bespoke.cosines import Cosines, View
from openff_ml.bespoke.ligands import Ligand
from openff_ml.bespoke.profiles import Baseline
from openff_ml.bespoke.regression import Block, regress
from openff_ml.bespoke.rotors import Quartet, Rotor
from openff_ml.bespoke.settings import Settings
from openff_ml.jobs import Runner
from openff_ml.relaxation import profile_weights
from openff_ml.storage import Arrays

_WORTHWHILE_SHARE = 0.9  # of the RMSE; a fit that leaves more is not kept
_SLACK = 0.05  # kcal/mol; what other bonds' new terms may add to the RMSE of one that has none
_N_ROUNDS = 2  # energies are linear in the amplitudes at fixed geometry, which barely follows
_MOST_RETRIES = 8


class Verdict(NamedTuple):
    """What became of a scanned bond.

    Attributes:
        status: ``fitted``, ``kept``, ``untrusted`` or ``failed``.
        reason: Why it was not fitted.
        baseline: Its scan, unless that failed.
        after: Its profile under the new force field, if its scan is trusted.
        terms: All the terms of each torsion in its fragment, if it was fitted.
    """

    status: str
    reason: str
    baseline: Baseline | None = None
    after: Floats | None = None
    terms: Mapping[Quartet, Sequence[mm.Cosine]] = {}


Verdicts = list[dict[tuple[int, int], Verdict]]
"""For each ligand, by bond."""


def fit_torsions(
    ligands: Sequence[Ligand],
    baselines: Mapping[str, Baseline],
    failures: Mapping[str, str],
    settings: Settings,
    runner: Runner,
) -> Verdicts:
    """Fits one set of terms to each kind of bond, in whichever ligands and stereoisomers it is.

    The arguments include the result of `relax_scans`.
    """
    rotors = [rotor for ligand in ligands for rotor in ligand.rotors.values()]
    trusted = {smiles for smiles, baseline in baselines.items() if baseline.is_trusted}
    # SMIRKS do not tell stereoisomers apart, so terms need a good scan of each.
    doubtful = {rotor.graph for rotor in rotors if rotor.smiles not in trusted}
    cosines = Cosines(
        {
            rotor.graph: (rotor, baselines[rotor.smiles])
            for rotor in rotors
            if rotor.graph not in doubtful
            and baselines[rotor.smiles].is_missing(settings.tolerance)
        }
    )
    views = {
        cosines.view(ligand, rotor)
        for ligand in ligands
        for rotor in ligand.rotors.values()
        if rotor.smiles in trusted
    }
    fit = _Fit(cosines, {view: baselines[view.smiles] for view in sorted(views)}, runner)
    fit.run(settings.prior_width)

    def judge(ligand: Ligand, rotor: Rotor) -> Verdict:
        if rotor.smiles in failures:
            return Verdict("failed", f"Its fragment failed: {failures[rotor.smiles]}")
        baseline = baselines[rotor.smiles]
        if rotor.smiles not in trusted:
            return Verdict("untrusted", "Too few points of its scan can be trusted.", baseline)
        after = fit.relaxed[cosines.view(ligand, rotor)]["energies"]
        if fit.has_terms(rotor.graph):
            terms = cosines.terms(rotor.graph, fit.amplitudes)
            return Verdict("fitted", "", baseline, after, terms)
        if not baseline.is_missing(settings.tolerance):
            reason = "The base force field is within the reference's own error."
            return Verdict("kept", reason, baseline, after)
        if rotor.graph in doubtful:
            return Verdict("untrusted", "The scan of a stereoisomer failed.", baseline, after)
        return Verdict("kept", "Its error is not one that torsions can remove.", baseline, after)

    return [{bond: judge(lig, rotor) for bond, rotor in lig.rotors.items()} for lig in ligands]


class _Fit:
    """The amplitudes, and each view's profile under them."""

    def __init__(self, cosines: Cosines, views: Mapping[View, Baseline], runner: Runner) -> None:
        self.amplitudes = np.zeros(len(cosines.multiplicities))
        self.relaxed: dict[View, Arrays] = {view: base.relaxed for view, base in views.items()}
        self._cosines, self._runner = cosines, runner
        self._views = {view: base for view, base in views.items() if view.bonds}

    def has_terms(self, graph: str) -> bool:
        columns = self._cosines.columns
        return graph in columns and bool(self.amplitudes[columns[graph]].any())

    def run(self, prior_width: float) -> None:
        if not self._views:
            return
        widths = prior_width / np.sqrt(self._cosines.multiplicities)
        # A scan counts once, however many ligands see it differently.
        counts = Counter(view.smiles for view in self._views)
        emphases = np.array([1 / counts[view.smiles] for view in self._views])
        for _ in range(_N_ROUNDS):
            self._regress(emphases, widths)
            self._relax()
        while worse := [v for v in self._views if self._is_worse(v, self.relaxed[v]["energies"])]:
            for view in worse:
                graphs = [view.graph] if self.has_terms(view.graph) else dict(view.bonds)
                for graph in graphs:
                    self.amplitudes[self._cosines.columns[graph]] = 0
            self._relax()

    def _regress(self, emphases: Floats, widths: Floats) -> None:
        """Fits until every bond's terms pay and no profile suffers, changing both arguments."""
        blocks = [self._block(view) for view in self._views]
        for _ in range(_MOST_RETRIES):
            self.amplitudes = regress(blocks, emphases, widths).round(6)
            gains: defaultdict[str, float] = defaultdict(float)
            is_worse = []
            for (view, baseline), block in zip(self._views.items(), blocks, strict=True):
                energies = baseline.scan["energies"] - block.residuals(self.amplitudes)
                gains[view.graph] += _WORTHWHILE_SHARE * baseline.error - baseline.rmse(energies)
                is_worse.append(self._is_worse(view, energies))
            futile = [graph for graph, gain in gains.items() if gain < 0 and self.has_terms(graph)]
            if not futile and not any(is_worse):
                return
            emphases[is_worse] *= 4
            for graph in futile:
                widths[self._cosines.columns[graph]] = 0

    def _block(self, view: View) -> Block:
        baseline, relaxed = self._views[view], self.relaxed[view]
        columns, design = self._cosines.design(view, relaxed["coordinates"])
        reference = baseline.scan["energies"]
        gaps = reference - relaxed["energies"] + design @ self.amplitudes[columns]
        # A point that is left out may lie far below the rest, whose minimum is zero.
        weights = baseline.usable * profile_weights(reference.clip(min=0))
        return Block(columns, design, gaps, weights)

    def _is_worse(self, view: View, energies: Floats) -> bool:
        baseline = self._views[view]
        slack = 0 if self.has_terms(view.graph) else _SLACK
        return baseline.rmse(energies) > baseline.error + slack

    def _relax(self) -> None:
        jobs = [
            dataclasses.replace(job, system=self._cosines.apply(view, job.system, self.amplitudes))
            for view, (job, *_) in self._views.items()
        ]
        self.relaxed.update(zip(self._views, self._runner.run(jobs, "Fitting"), strict=True))
