"""Mixed-integer convex forms, and the engines that search them."""
