"""The modules and kernels that the fork server loads once."""

import tickcast.connectors.kafka.clients.kafka_python
import tickcast.daemon.cli
import tickcast.daemon.service.service  # noqa: F401
from tickcast.pipelines.partitions.state import warm_up
from tickcast.pipelines.settings import Settings

warm_up(Settings(kind="price"))
