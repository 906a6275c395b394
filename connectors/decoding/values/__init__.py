"""Parsing one cell or field: a number, a date, a timestamp or a name."""
