"""Nets in torch with a leading series axis, their training, and the compiled step of the residual net."""
