"""Every user setting and its validation. Nothing here imports numba."""

from .models import Settings

__all__ = ["Settings"]
