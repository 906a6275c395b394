"""Sources, sinks and codecs: Kafka, files and standard streams. No statistics."""
