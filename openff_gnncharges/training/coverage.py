"""Works out a trained network's domain from its training set."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from openff_gnncharges.domain import SMALL_FRAGMENT, find_motifs, motif_name, signature
from openff_gnncharges.training.esp import Floats
from openff_gnncharges.training.fitting import Example

_FEWEST_WITH_BOND = 5  # molecules
_FEWEST_WITH_OTHER = 1  # the bonds of such a motif must be known as well
_WORST_ERROR = 0.08  # e; a motif or a small molecule that is fitted worse has not been learned


def learn_domain(examples: Sequence[Example], predictions: Sequence[Floats]) -> dict[str, str]:
    """Returns the ``domain`` of a model card: the fields of a `Domain`, as text."""
    sightings: Counter[str] = Counter()
    misses: defaultdict[str, list[float]] = defaultdict(list)
    small = []
    for example, predicted in zip(examples, predictions, strict=True):
        atoms, codes = find_motifs(example.features)
        names, errors = [motif_name(code) for code in codes.tolist()], predicted - example.charges
        sightings.update(set(names))
        for name, miss in zip(names, np.abs(errors[atoms]).tolist(), strict=True):
            misses[name].append(miss)
        if len(errors) <= SMALL_FRAGMENT and np.abs(errors).max() < _WORST_ERROR:
            small.append((names, codes))
    motifs = {
        name
        for name, count in sightings.items()
        if count >= (_FEWEST_WITH_BOND if "~" in name else _FEWEST_WITH_OTHER)
        and np.mean(misses[name]) < _WORST_ERROR
    }
    molecules = {signature(codes) for names, codes in small if not motifs.issuperset(names)}
    return {"motifs": " ".join(sorted(motifs)), "molecules": " ".join(sorted(molecules))}
