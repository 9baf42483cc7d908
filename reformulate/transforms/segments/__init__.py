"""Segmentation along a line, and clustering.

segmentation.py          A separable loss with priced or limited jumps. `line.py` finds the order of the points.
line_means.py            k-means in one dimension, which is a segmentation too.
segmentation_program.py  Both end in these dynamic programs, whose loops are in `line_kernels.py`.
k_means.py               k-means in any dimension. `k_means_program.py` bounds it, and finds points with `lloyd.py`.
clusters.py              Reads the k-means objective.
proof.py                 The witnesses of all of them.
"""
