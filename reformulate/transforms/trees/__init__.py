"""The nearest point at which a decision tree gives a wanted answer.

tree_leaves.py  The transform, which restates the tree's splits in the model's variables.
program.py      Takes the nearest accepted leaf, or pays the price of a mismatch.
proof.py        The search of the leaves, which the checker repeats.
"""
