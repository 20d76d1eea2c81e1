"""Measured properties, as OpenFF Evaluator's data sets or plain tables."""
