"""One stream: its main loop, its partitions and its output."""
