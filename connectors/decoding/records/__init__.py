"""Decoding JSON records into ticks."""
