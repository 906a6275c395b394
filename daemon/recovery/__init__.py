"""Snapshots and commits: how a stream resumes after a restart. docs/recovery.md describes them."""
