"""What the daemon serves over HTTP: the dashboard, its JSON API, /metrics and the probes."""
