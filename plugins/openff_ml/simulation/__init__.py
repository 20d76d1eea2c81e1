"""The one OpenMM set-up behind solvation free energies and liquid properties, in nm and kJ/mol."""
