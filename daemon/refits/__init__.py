"""When series are refitted, and the processes that do it."""
