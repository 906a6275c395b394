import time


def wait_until(condition, timeout=90, explain=str):
    """Poll `condition` and return its first truthy value. After `timeout` seconds, fail with `explain()`."""
    start_time = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds < timeout, f"timed out after {timeout} s\n{explain()}"
        time.sleep(min(0.02 + elapsed_seconds / 10, 0.5))
    return value
