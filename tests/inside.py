"""Helpers for code that `Machine.run` runs in a fresh process."""

import os
import time


def mapped(word):
    with open("/proc/self/maps") as maps:
        lines = maps.read().splitlines()
    return sorted({line.split(None, 5)[5] for line in lines if word in line.rpartition("/")[2]})


def threads():
    return len(os.listdir("/proc/self/task"))


def settled_threads(expected):
    for _ in range(1000):
        if (count := threads()) > expected:
            time.sleep(0.01)
    return count


def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def show(*values):
    import json

    print("\n" + json.dumps(values if len(values) > 1 else values[0], default=str), flush=True)
