"""`make kafka`: a temporary broker on localhost:9092."""

import sys
import tempfile
from contextlib import suppress

from . import Broker, list_missing_tools

if missing := list_missing_tools():
    sys.exit(f"Kafka needs Java 25 and Maven, but {' and '.join(missing)} cannot be found.")
with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as directory, Broker(directory, 9092) as broker:
    print("Kafka is listening on localhost:9092. Ctrl-C stops it and deletes its topics.", flush=True)
    broker.process.wait()
