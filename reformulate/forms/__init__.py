"""What several families ask of an expression: whether it is affine, a ratio, a count, and so on."""
