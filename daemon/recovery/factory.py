"""Opening a stream's sinks, its source and the matching checkpointer."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from tickcast.connectors.addresses import Address, open_sink
from tickcast.connectors.files.sink import FileSink
from tickcast.connectors.kafka.clients import open_consumer
from tickcast.connectors.kafka.settings import KafkaSettings, resolve_secret
from tickcast.connectors.kafka.sink import BoundedProducer, KafkaSink
from tickcast.connectors.kafka.source import KafkaSource
from tickcast.connectors.protocols import Sink

from ..config.streams import StreamConfig
from ..telemetry.metrics import StreamMetrics
from .checkpointer import Checkpointer
from .file_checkpointer import FileCheckpointer, lock_state
from .kafka_checkpointer import KafkaCheckpointer

_PROCESS_TOKEN = secrets.token_hex(6)  # distinguishes the transactional ids of replicas that have the same pid


def open_connections(
    config: StreamConfig, kafka: KafkaSettings, follow: bool, metrics: StreamMetrics, exit_stack: ExitStack
) -> tuple[Checkpointer, Sink, Sink]:
    """Return the checkpointer, the sink and the dead-letter sink. `exit_stack` closes them."""
    group = f"{kafka.group}.{config.name}"
    uses_consumer_group = config.source.connector.uses_consumer_group
    if not uses_consumer_group:
        exit_stack.enter_context(lock_state(config))
    transactional_producer = None
    if config.exactly_once:
        # A reconnection, or a static member's successor, reuses the id, which aborts any transaction left open.
        transactional_id = f"{group}.{resolve_secret(kafka.instance) or f'{_PROCESS_TOKEN}-{os.getpid()}'}"
        topics = [
            address.target for address in (config.sink, config.dead_letters) if address.connector.uses_consumer_group
        ]
        transactional_producer = exit_stack.enter_context(closing(BoundedProducer(kafka, topics, transactional_id)))

    def open_output(address: Address, is_shared: bool) -> Sink:
        if transactional_producer and address.connector.uses_consumer_group:
            return KafkaSink(address.target, transactional_producer)
        sink = exit_stack.enter_context(closing(open_sink(address, kafka)))
        if isinstance(sink, FileSink) and not is_shared:
            sink.acquire_lock()
        return sink

    sink = open_output(config.sink, is_shared=False)
    dead_letters = open_output(config.dead_letters, is_shared=uses_consumer_group)
    executor = exit_stack.enter_context(ThreadPoolExecutor(1, thread_name_prefix="snapshot"))
    if not uses_consumer_group:
        checkpointer = FileCheckpointer(config, follow, sink, dead_letters, executor, metrics)
        exit_stack.callback(checkpointer.source.close)
        return checkpointer, sink, dead_letters
    consumer = exit_stack.enter_context(closing(open_consumer(kafka, config.source.target, group)))
    source = KafkaSource(
        consumer,
        config.source.target,
        config.read_options,
        follow,
        transactional_producer,
        config.partitioned_by_series,
    )
    return KafkaCheckpointer(config, kafka.group, source, sink, executor, metrics), sink, dead_letters
