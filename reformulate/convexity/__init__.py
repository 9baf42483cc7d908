"""The composition rules, signs, and the conic form."""
