"""Problems that are convex, as typed or after other steps."""
