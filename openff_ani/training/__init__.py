"""Sampling and fitting for ANI ensembles. Inference never imports this package."""
