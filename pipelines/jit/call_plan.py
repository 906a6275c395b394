"""Kernel calls with arguments bound in advance, so that repeating them has little overhead."""

from collections.abc import Callable
from functools import partial

from .compilation import specialize_kernel

_SPECIALIZE_AFTER_RUNS = 8  # specializing takes milliseconds, which a rare batch size would not amortize


class CallPlan:
    """`add` executes nothing. Each `run` executes the calls in order, so a call reads the outputs of earlier ones."""

    def __init__(self) -> None:
        self._calls: list[partial[object]] = []
        self._run_count = 0

    def add(self, function: Callable[..., object], *arguments: object) -> None:
        self._calls.append(partial(function, *arguments))

    def run(self) -> None:
        self._run_count += 1
        if self._run_count == _SPECIALIZE_AFTER_RUNS:
            self._calls = [partial(specialize_kernel(call.func, call.args), *call.args) for call in self._calls]
        for call in self._calls:
            call()
