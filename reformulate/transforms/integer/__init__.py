"""Searches by an engine: of mixed-integer convex forms, and of whatever is still nonconvex.

Binary switches, each layer on the one before:
switches         Constraints that hold on a condition. `alternatives` makes such of products.
kinks            Maxima, counts and steps the wrong way round, with `polylines` and `order_statistics`.
mixed_form       Products with integers. That completes the mixed-integer form, which `with_binaries` writes down.
smooth_form      In its place: the smooth terms left as they are.

Mixed-integer convex forms:
search           The transforms. `search_form` gives their form its ranges, and `program` has the order of the searches.
outcome          From an engine's point to the model's.
mixed_conic      The arrays, and how far an engine's word on them can be taken, after `presolve` and `scaling`.
engines          HiGHS and SCIP on those arrays. Under a semidefinite cone, `cases` stands in for them.

Nonconvex terms:
spatial          The transform. `spatial_program` has the order of its searches.
scaled_graph     The model in SCIP's numbers, which `expressions` hands over. `doubts` says where its word fails.

Both share `scip`, the `incumbent`, the rays of `unbounded`, and `proof`, which holds an engine's word.
"""
