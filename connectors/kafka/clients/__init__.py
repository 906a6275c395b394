"""The Kafka clients, behind one interface. The commit logic is above it, and shared."""

from importlib import import_module

from ..settings import KafkaSettings
from .interface import Admin, Consumer, Producer

_MODULES = {"kafka-python": ".kafka_python", "confluent-kafka": ".confluent"}


def open_admin(settings: KafkaSettings) -> Admin:
    return import_module(_MODULES[settings.client], __name__).Admin(settings)


def open_consumer(settings: KafkaSettings, topic: str, group: str) -> Consumer:
    return import_module(_MODULES[settings.client], __name__).Consumer(settings, topic, group)


def open_producer(settings: KafkaSettings, transactional_id: str | None, max_batch_bytes: int) -> Producer:
    return import_module(_MODULES[settings.client], __name__).Producer(settings, transactional_id, max_batch_bytes)
