"""Monitoring of series: their recent forecasts and their alarms."""
