"""The contract that transforms keep, their registry, and a package for each family of them."""
