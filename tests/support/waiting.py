import time


def eventually(condition, seconds=60, what=""):
    """Return the first true result. The limit is generous: it only bounds a failure."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {what or condition}"
        time.sleep(0.05)
    return result
