"""Measures any force field against experiment and quantum chemistry."""
