"""From a point and a variance to fuzzy forecasts and calibrated intervals."""
