"""One quadratic under limits on another, and ratios of quadratics."""
