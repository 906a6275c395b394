"""ARFIMA: the long-memory filter and its estimation."""
