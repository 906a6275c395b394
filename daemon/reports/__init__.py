"""The output of the commands: terminal tables, JSON, and self-contained HTML pages."""
