"""Each check has a short form, for `make test-slow`, and a long one, for `make faults`."""

import json
import os

IS_LONG = os.environ.get("FAULTS_FORM") == "long"
SEED = int(os.environ.get("FAULTS_SEED", "0"))
KEY = "faults-key"
MIB = 1 << 20


def size(*, short, long):
    return long if IS_LONG else short


def report(title, **figures):
    print(f"\n{title} (seed {SEED})")
    for name, value in figures.items():
        print(f"  {name.replace('_', ' ')}: {value}")


def errors_in(log):
    """Entries at this level are the server's own faults, never a caller's."""
    entries = map(json.loads, log.read_text().splitlines())
    return [entry for entry in entries if entry["level"] in ("error", "critical")]
