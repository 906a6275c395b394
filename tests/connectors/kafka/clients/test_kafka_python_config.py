import logging

import pytest
from kafka import errors

from tickcast.connectors.kafka.clients.kafka_python_config import ErrorMapper
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.protocols import UnavailableError


@pytest.mark.parametrize("timeout", [errors.KafkaTimeoutError, errors.RequestTimedOutError])
def test_a_last_attempt_that_runs_out_of_time_does_not_hide_why_the_others_failed(timeout):
    for error in (errors.SaslAuthenticationFailedError("wrong password"), timeout("after 150 ms")):
        logging.getLogger("kafka.net.manager").warning("Bootstrap connection to %s failed: %s", "node", error)
    with pytest.raises(UnavailableError, match="wrong password"), ErrorMapper(KafkaSettings()):
        raise errors.KafkaTimeoutError("Unable to bootstrap")
