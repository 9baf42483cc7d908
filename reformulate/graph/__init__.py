"""Expressions as one graph: its normal form, values and ranges, and the model."""
