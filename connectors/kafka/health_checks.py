"""Detecting what neither client reports: an unreachable cluster, a recreated topic, an unassigned partition."""

import logging
import time

from ..protocols import UnavailableError
from .clients.interface import REQUEST_TIMEOUT_SECONDS, UNKNOWN_TOPIC_ID, Consumer, Topic, is_same_topic

log = logging.getLogger(__name__)

_CHECK_INTERVAL_SECONDS = 2.0  # one metadata request each
_REASSIGNMENT_GRACE_SECONDS = 5.0  # for which a partition may be unassigned between the rounds of a rebalance


class TopicChecker:
    def __init__(self, consumer: Consumer, topic_name: str) -> None:
        self._consumer = consumer
        self._topic_name = topic_name
        self._checked_at = time.monotonic()
        self._responded_at = self._checked_at
        if not (topic := consumer.describe_topic()):
            raise UnavailableError(f"there is no topic {topic_name} yet")
        self.topic = topic

    def check_if_due(self) -> None:
        if time.monotonic() < self._checked_at + _CHECK_INTERVAL_SECONDS:
            return
        try:
            topic = self._consumer.describe_topic()
            self._responded_at = time.monotonic()
        except UnavailableError:
            if time.monotonic() > self._responded_at + REQUEST_TIMEOUT_SECONDS:
                raise
        else:
            self._update_topic(topic)
        self._checked_at = time.monotonic()

    def check_topic(self) -> None:
        self._update_topic(self._consumer.describe_topic())

    def _update_topic(self, topic: Topic | None) -> None:
        if not topic or not is_same_topic(topic.id, self.topic.id):
            raise UnavailableError(f"the topic {self._topic_name} was deleted")
        # During a rolling upgrade only some brokers report the id.
        self.topic = topic._replace(id=self.topic.id) if topic.id == UNKNOWN_TOPIC_ID else topic


class AssignmentChecker:
    """Detects a partition that stays unassigned.

    A member that gives up a partition starts the rebalance that reassigns it. If a static member dies first, its
    successor joins without a rebalance. So a static member checks the group's assignment once after joining. Periodic
    checks would be simpler, but librdkafka can abort the process if the broker stops during the request (its issue
    4605).
    """

    def __init__(self, consumer: Consumer, topic_name: str) -> None:
        self._consumer = consumer
        self._topic_name = topic_name
        self.is_verified = not consumer.membership.is_static
        self._next_check_time = 0.0

    def check_if_due(self, partition_count: int) -> None:
        if self.is_verified or not self._consumer.membership.has_joined or time.monotonic() < self._next_check_time:
            return
        assignment = self._consumer.get_group_assignment()
        unowned = [] if assignment is None else sorted(set(range(partition_count)) - assignment.group)
        if unowned and self._next_check_time:
            log.warning("partitions without an owner", extra={"topic": self._topic_name, "partitions": unowned})
            self._consumer.request_rebalance()
        self.is_verified = not unowned
        self._next_check_time = time.monotonic() + _REASSIGNMENT_GRACE_SECONDS

    def is_assignment_final(self, partition_count: int) -> bool:
        """Whether every partition has an owner, and this member has received all of its own.

        Having joined does not show that: a cooperative rebalance takes two rounds, and the first can assign nothing.
        """
        if (assignment := self._consumer.get_group_assignment()) is None:
            return False
        if not assignment.group.issuperset(range(partition_count)):
            self.is_verified = False
            self._next_check_time = time.monotonic() + _REASSIGNMENT_GRACE_SECONDS
            return False
        return assignment.own == self._consumer.membership.owned
