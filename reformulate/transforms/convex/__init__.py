"""Problems that are convex, as typed or after other steps.

The result is an ordinary conic program, so the family has no program or proof of its own.

`convex` takes a DCP problem or a rewritten one, and `respell` one that is convex in another spelling.
"""
