"""Keeps a quarter of a core busy."""

import time
from collections import Counter

start = time.monotonic()
while True:
    Counter(f"key{number * 31 % 997}" for number in range(2000))
    ahead = time.process_time() * 4 - (time.monotonic() - start)
    if ahead > 0.1:
        time.sleep(ahead)
