"""Time arithmetic: dates, time zones, exchange calendars, bars, frequencies and seasons."""
