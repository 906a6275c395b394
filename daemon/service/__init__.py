"""The process that runs all streams: startup, reload and systemd notification."""
