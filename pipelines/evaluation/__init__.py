"""Scoring a replay's forecasts, in memory that does not grow with the number of ticks."""
