"""How model `auto` uses `inputs.fields`, `inputs.series` and `inputs.planned`."""
