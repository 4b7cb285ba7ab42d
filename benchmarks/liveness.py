"""Probes a server ten times a second. In its own process, so that a load's delays do not count."""

import sys
import time

import httpx

with httpx.Client(
    base_url=f"http://127.0.0.1:{sys.argv[1]}", timeout=60, trust_env=False
) as client:
    while True:
        began = time.monotonic()
        client.get("/health/live").raise_for_status()
        print(time.monotonic() - began, flush=True)
        time.sleep(0.1)
