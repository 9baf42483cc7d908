"""A chain as a readable CVXPY problem, and as source code. The graph decides, and trees are shown."""
