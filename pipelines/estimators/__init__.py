"""Numerical estimators that several stages share."""
