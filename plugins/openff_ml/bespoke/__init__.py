"""Bespoke torsions and graph-network charges for a series of ligands."""
