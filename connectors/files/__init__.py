"""Sources and sinks on files and standard streams."""
