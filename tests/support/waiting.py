import time


def eventually(condition, seconds=60, what=""):
    """Return the first true result. The limit is generous: it only bounds a failure."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still not true after {seconds} s: {what or condition}"
        time.sleep(min(0.05 + waited / 10, 0.3))  # Asking takes CPU from what is awaited.
    return result
