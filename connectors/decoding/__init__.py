"""Decoding the bytes of files and messages into ticks. docs/input.md states the rules."""
