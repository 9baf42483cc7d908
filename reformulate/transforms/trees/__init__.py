"""The nearest point at which a decision tree gives a wanted answer."""
