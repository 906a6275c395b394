"""The point forecasters of an ensemble, and their online weighting."""
