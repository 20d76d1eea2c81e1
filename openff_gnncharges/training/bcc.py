"""The original AM1-BCC bond charge corrections (Jakalian, Jack and Bayly, 2002).

The values come from OpenFF Recharge, with those for phosphorus added.
"""

import functools
import importlib.util
import json
from pathlib import Path

from openff_gnncharges.corrections import Correction, Corrections

_ALKENE = "#6X3$(*=[#6])"
# Type 42 of the paper, to which we add the phosphorus of PF6-. Any other is type 41.
_OXO_P = "#15X4,#15X6,#15X3$(*=*)"
# Recharge omits phosphorus. These are the paper's values, as AmberTools lists them, for single
# bonds from each atom type to P of types 41 and 42. More specific types come first.
_SINGLE_BONDS_TO_P = {
    "11": (0.2579, 0.4078),
    "15": (0.3987, 0.3545),
    "12": (0.2986, 0.4154),
    "13": (0.3529, 0.5230),
    "14": (0.2828, 0.4820),
    "17": (0.4597, 0.4543),
    "16": (0.3270, 0.3895),
    "23": (0.2538, 0.4175),
    "22": (0.1682, 0.3046),
    "21": (0.2527, 0.2947),
    "24": (0.1287, 0.1498),
    "31": (0.2229, 0.2336),
    "51": (0.1072, 0.3626),
    "71": (0.2769, 0.1976),
    "72": (0.2065, 0.3077),
    "73": (0.1309, 0.2425),
    "91": (0.1593, 0.3756),
}
_OTHER_BONDS_TO_P = (
    Correction("[#8X1:1]~[#15X4$(*(~[#8X1])~[#8X1,#16X1]):2]", 0.3195),
    Correction("[#8X1:1]~[#15X4:2]", 0.2707),
    Correction("[#16X1:1]~[#15X4:2]", 0.5630),
    Correction(f"[#7X2:1]=[{_OXO_P}:2]", 0.4287),
    Correction(f"[#6X3:1]=[{_OXO_P}:2]", 0.6836),
)


@functools.cache
def original_corrections() -> Corrections:
    """Returns the corrections that turn AM1 charges into AM1-BCC ones."""
    # Read as data: importing Recharge takes seconds, and needs pydantic 1 in places.
    spec = importlib.util.find_spec("openff.recharge")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "BCCs need Recharge: conda install -c conda-forge openff-recharge"
        )
    entries = json.loads((Path(spec.origin).parent / "data/bcc/original-am1-bcc.json").read_text())
    by_code = {entry["provenance"]["code"]: entry["smirks"] for entry in entries}
    # The paper's delocalised S-O bonds. Recharge lists them after the single and double ones,
    # where they never match.
    values = {entry["provenance"]["code"]: entry["value"] for entry in entries}
    corrections = [
        Correction("[#8X1:1]~[#16X4$(*(=[#8X1])-[#8X1-]):2]", values["310953"]),
        Correction("[#8X1:1]~[#16X3$(*(=[#8X1])-[#8X1-]):2]", values["310952"]),
    ]
    corrections += [Correction(entry["smirks"], entry["value"]) for entry in entries]
    corrections += _OTHER_BONDS_TO_P
    for code, (to_plain, to_oxo) in _SINGLE_BONDS_TO_P.items():
        # Every atom type has an entry for its single bond to sp3 carbon, which gives its pattern.
        atom = by_code[f"1101{code}"].removeprefix("[#6X4:1]-").replace(":2]", ":1]")
        corrections.append(Correction(f"{atom}-[{_OXO_P}:2]", to_oxo))
        corrections.append(Correction(f"{atom}-[#15X3:2]", to_plain))
    # As in AmberTools, a carbocation or carbanion is typed as an alkene carbon.
    corrections += [
        Correction(smirks.replace(_ALKENE, "#6X3;$(*=[#6]),!+0"), value)
        for smirks, value in corrections
        if _ALKENE in smirks
    ]
    corrections += [Correction(f"[#{z}X1:1]~[#{z}X1:2]", 0.0) for z in (1, 8, 9, 17, 35, 53)]
    return Corrections(corrections)
