"""Refits the vdW and valence terms of a whole force field."""
