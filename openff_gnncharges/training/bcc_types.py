"""The atom types of AM1-BCC, restated so that every drawing of a molecule gets the same ones.

The original types rest on bond orders, formal charges and aromaticity, which differ between
resonance forms. These use only elements and connectivity, so they mean the same in any toolkit.
"""

_FLAT = "[X2,X3]"
_OXO = "[#8X1,#16X1]"


def _ring(*members: str) -> str:
    """Matches an atom that closes a ring of these atoms."""
    return f"$(*~1~{'~'.join(members)}~1)"


_IN_SIX, _IN_FIVE = _ring(*[_FLAT] * 5), _ring(*[_FLAT] * 4)
_IN_RING = f"{_IN_SIX},{_IN_FIVE}"
_FUSION = f"[X3;$(*(~[X2,X3])(~[X2,X3])~[X2,X3]);{_IN_SIX}]"
# AM1-BCC does not count a five-membered ring as aromatic if it is fused to a six-membered one.
_IN_FUSED_FIVE = f"{_ring(_FUSION, *[_FLAT] * 3)},{_ring(_FLAT, _FUSION, _FLAT, _FLAT)}"

# What sets a type apart from the rest of its element and connectivity. The first match counts.
_SUBTYPES = {
    (6, 3): (
        f"$(*(~{_OXO})~{_OXO})",  # carboxylate
        f"$(*~{_OXO})",  # carbonyl
        f"$(*~[#7X2]);{_IN_SIX}",
        f"$(*~[#7X2]);{_IN_FIVE}",
        "$(*~[#7X2])",  # imine
        _IN_SIX,
        _IN_FIVE,
        "$(*(~[#7X3])~[#7X3])",  # amidinium
    ),
    (7, 3): (
        "$(*~[#8X1])",  # nitro and N-oxide
        f"$(*~[#6X3]~{_OXO})",  # amide
        _IN_SIX,
        _IN_FUSED_FIVE,
        _IN_FIVE,
        f"$(*~[#6X3;!$(*~[#7X2]);!{_IN_SIX};!{_IN_FIVE}]~[#7X3])",  # amidinium
        "$(*~[#16X4])",  # sulfonamide
        "$(*~[#6X3])",  # aniline
    ),
    (7, 2): ("$(*~[#16X4])", "$(*~[#6X1,#7X1])", _IN_RING),
    (8, 1): (
        "$(*~*(~[#8X1])~[#8X1])",  # sulfonate and phosphate
        "$(*~*~[#8X1])",  # carboxylate, nitro and sulfone
        "$(*~[#6X3]~[#8X2])",  # ester
    ),
    (8, 2): ("$(*~[#1])", _IN_RING),
    (16, 2): (_IN_RING,),
}


def atom_types(number: int, degree: int) -> list[str]:
    """Returns SMARTS, less their brackets, for one kind of atom. The last matches all of it."""
    general = f"#{number}X{degree}"
    return [*(f"{general};{special}" for special in _SUBTYPES.get((number, degree), ())), general]
