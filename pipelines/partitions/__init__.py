"""The state of one input partition: its series, serialization, migrations and rebuilds."""
