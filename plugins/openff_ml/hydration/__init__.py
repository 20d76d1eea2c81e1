"""Solvation free energies from alchemical simulations."""
