"""Problems over functions, whose solutions are splines."""
