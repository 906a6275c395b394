"""Checking that output topics exist, and reading their size limits."""

import time
from collections.abc import Collection
from contextlib import closing

from ..protocols import UnavailableError
from .clients import open_admin
from .clients.interface import Admin
from .settings import KafkaSettings

_AUTO_CREATION_TIMEOUT_SECONDS = 3.0  # a broker creates a topic asynchronously, and does not report a refusal
_POLL_INTERVAL_SECONDS = 0.1


def check_output_topics(settings: KafkaSettings, topics: Collection[str]) -> dict[str, int | None]:
    """Return each topic's `max.message.bytes`, None where access is denied. A missing topic raises UnavailableError."""
    with closing(open_admin(settings)) as admin:
        missing = [topic for topic in topics if not admin.describe_topic(topic)]
        if (
            missing
            and str(settings.resolve_options(settings.producer).get("allow_auto_create_topics")).lower() != "false"
        ):
            missing = _auto_create_topics(admin, missing)
        if missing:
            raise UnavailableError(
                f"Kafka at {settings.bootstrap_servers} has no output topic {' or '.join(missing)}; "
                "create it, or correct its name"
            )
        limits = {topic: admin.get_topic_config(topic, "max.message.bytes") for topic in topics}
        return {topic: int(limit) if limit else None for topic, limit in limits.items()}


def _auto_create_topics(admin: Admin, topics: list[str]) -> list[str]:
    """Return the topics that are still missing, as they are on a broker with `auto.create.topics.enable=false`."""
    for topic in topics:
        admin.request_auto_creation(topic)
    deadline = time.monotonic() + _AUTO_CREATION_TIMEOUT_SECONDS
    while (topics := [topic for topic in topics if not admin.describe_topic(topic)]) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return topics
