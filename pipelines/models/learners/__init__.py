"""Models that learn from a window of lags: nets, the extreme learning machine and the random forest."""
