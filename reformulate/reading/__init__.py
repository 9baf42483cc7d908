"""From CVXPY's trees to the graph."""
