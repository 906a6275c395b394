"""Loading and validating the config. Nothing here imports numba."""
