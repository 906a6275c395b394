"""Reloading the config on SIGHUP, and validating it against the running one."""

import signal
from pathlib import Path

from ..config import loader
from ..config.loader import Config
from ..config.streams import StreamConfig
from ..config.validation import ConfigError


class ConfigReloader:
    """Construct this early: until its handler is installed, SIGHUP terminates the process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_requested = False
        signal.signal(signal.SIGHUP, self._handle_signal)

    def _handle_signal(self, *_: object) -> None:
        self.is_requested = True

    def load_replacement(self, running: Config) -> Config:
        """Load the config file. Raise ConfigError if it cannot replace `running` without a restart."""
        self.is_requested = False
        new = loader.load_config(self._path)
        running_settings = _get_immutable_settings(running)
        for key, value in _get_immutable_settings(new).items():
            if value != running_settings[key]:
                raise ConfigError(f"{key}: a reload cannot change this; put it back, or restart")
        unchanged_streams = list_unchanged_streams(running, new)
        for stream in running.streams:
            if not stream.source.connector.is_replayable and stream not in unchanged_streams:
                raise ConfigError(f"streams.{stream.name}: a reload would lose some of standard input; restart instead")
        return new


def list_unchanged_streams(old: Config, new: Config) -> list[StreamConfig]:
    """Return the streams of `old` that need no restart under `new`."""
    return [stream for stream in old.streams if stream in new.streams and old.kafka == new.kafka]


def _get_immutable_settings(config: Config) -> dict[str, object]:
    """Return the settings that all streams share, or that locate their stored state."""
    return {
        "state": config.streams[0].snapshot_url.rpartition("/")[0],
        "listen": config.listen,
        "workers": config.workers,
        "refit_deadline": config.refit_deadline,
        "kafka.group": config.kafka.group,
    }
