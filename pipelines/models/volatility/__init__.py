"""Conditional variance, and the volatility-threshold filter."""
