"""A bare kafka-python loop that forwards each record, padded to a size: forward.py BROKER SOURCE SINK BYTES"""

import sys

from kafka import KafkaConsumer, KafkaProducer

broker, source, sink, size = sys.argv[1:]
client_options = {"bootstrap_servers": broker, "metrics_enabled": False}
consumer = KafkaConsumer(source, group_id=sink, auto_offset_reset="earliest", max_poll_records=5000, **client_options)
producer = KafkaProducer(batch_size=256 * 1024, **client_options)
while True:
    for records in consumer.poll(timeout_ms=2000).values():
        for record in records:
            producer.send(sink, record.value.ljust(int(size)), record.key)
