"""Unit conversions. The package works in kcal/mol, Å and radians unless a name says otherwise."""

ANGSTROM_PER_BOHR = 0.529177210903
KCAL_PER_HARTREE = 627.5094740631
KCAL_PER_EV = 23.060547830619
KJ_PER_KCAL = 4.184
ANGSTROM_PER_NM = 10.0
