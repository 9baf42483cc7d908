"""Risk parity."""
