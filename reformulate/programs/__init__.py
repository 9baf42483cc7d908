"""What a chain ends in: small data objects that can be solved, directly or as a CVXPY problem."""
