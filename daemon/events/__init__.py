"""Events for alerting: their messages, and their way to a sink, the metrics and the dashboard."""
