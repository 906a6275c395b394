"""The point and variance models, and their ensemble."""
