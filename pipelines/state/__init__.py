"""Per-series storage, and the protocols of the stages that use it."""
