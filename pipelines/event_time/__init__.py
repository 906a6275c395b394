"""Event time: the watermark, bars, and the classification of ticks as observations, revisions or duplicates."""
