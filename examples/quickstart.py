"""Starts `manyleaf serve` and, if it has no models, trains one named "demo" through /train.

Run it with the Python that has manyleaf installed. MANYLEAF_* variables apply as usual.
"""

import json
import math
import os
import random
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

ANNOUNCEMENT = "manyleaf is listening on "
KEY = os.environ.get("MANYLEAF_API_KEY", "").strip()
QUESTION = {"model": "demo", "rows": [{"temperature": 28, "rain": 0, "weekend": 1}]}


def kiosk_days(count: int) -> list[dict[str, float]]:
    """Invented daily sales of three goods that all depend on the weather."""
    chance = random.Random(0)
    days = []
    for day in range(count):
        temperature = round(chance.uniform(-5, 35), 1)
        rain = round(max(0.0, chance.gauss(0, 8)), 1)
        weekend = int(day % 7 >= 5)
        visitors = (300 + 150 * weekend) * math.exp(-rain / 25)
        warmth = 1 / (1 + math.exp((18 - temperature) / 4))
        shares = {
            "ice_creams": 0.5 * warmth,
            "coffees": 0.6 - 0.4 * warmth,
            "umbrellas": rain / 100,
        }
        sales = {good: round(visitors * s * chance.gauss(1, 0.05)) for good, s in shares.items()}
        days.append({"temperature": temperature, "rain": rain, "weekend": weekend, **sales})
    return days


def call(url: str, body: object = None) -> Any:
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    if KEY:
        request.add_header("Authorization", f"Bearer {KEY}")
    # The server is on this machine, so no proxy should see the request or its key.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=60) as response:
        return json.load(response)


def train_demo(url: str) -> bool:
    print('There are no models yet, so training "demo" on generated kiosk sales.', flush=True)
    # A job that an earlier run left unfinished starts again by itself.
    left = [j for j in call(f"{url}/jobs") if j["model"] == "demo" and j["status"] != "cancelled"]
    if left and left[0]["status"] != "failed":
        job = left[0]
    else:
        targets = ["ice_creams", "coffees", "umbrellas"]
        job = call(f"{url}/train", {"model": "demo", "targets": targets, "rows": kiosk_days(2000)})
    while job["status"] in ("queued", "running"):
        time.sleep(0.1)
        job = call(f"{url}/jobs/{job['id']}")
    if job["status"] != "succeeded":
        print(f"The demo job {job['status']}: {job['error']}", file=sys.stderr)
    return bool(job["status"] == "succeeded")


def greet(url: str) -> None:
    names = [model["name"] for model in call(f"{url}/models")]
    curl = 'curl -H "Authorization: Bearer $MANYLEAF_API_KEY"' if KEY else "curl"
    if "demo" in names or (not names and train_demo(url)):
        header = "-H 'Content-Type: application/json'"
        command = f"{curl} {url}/predict {header} -d '{json.dumps(QUESTION)}'"
    else:
        command = f"{curl} {url}/models"
    print(f"\nIn another terminal, try:\n\n  {command}\n\nCtrl-C stops the service.", flush=True)


def main() -> int:
    command = [str(Path(sys.executable).with_name("manyleaf")), "serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        # A terminal sends Ctrl-C to the server too, and a second one would cut its shutdown short.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: server.terminate())
        for line in server.stdout or ():
            print(line, end="", flush=True)
            if line.startswith(ANNOUNCEMENT):
                url = line.removeprefix(ANNOUNCEMENT).strip()
                try:
                    greet(url.replace("//0.0.0.0:", "//127.0.0.1:").replace("[::]", "[::1]"))
                except OSError as error:
                    print(f"The demo was not set up: {error}", file=sys.stderr)
    return server.returncode


if __name__ == "__main__":
    sys.exit(main())
