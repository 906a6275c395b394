"""One batch through all stages, and the refits of their parameters."""
