"""A learner's inputs besides the series itself: OHLC, indicators and covariates."""
