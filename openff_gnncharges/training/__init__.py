"""Labelling and fitting for charge models. Inference never imports this package."""
