"""Encoding forecasts, ticks, dead letters and times as text."""
