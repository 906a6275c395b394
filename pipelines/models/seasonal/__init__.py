"""Forecasts from several cycles at once, and from calendar effects."""
