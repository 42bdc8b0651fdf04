"""python -m tests.model.fuzz SEED SECONDS FILE, which `make fuzz` runs under the sanitizers."""

import faulthandler
import sys
import time
from pathlib import Path

from manyleaf.core import _native
from tests.model.fuzz.checks import case, is_accepted
from tests.model.fuzz.seeds import seed_files

HANG_SECONDS = 20

seed, seconds, path = int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])
print(f"Fuzzing {_native.__file__}; a case that fails is left in {path}", flush=True)
files, cases, accepted, slowest = seed_files(), 0, 0, 0.0
deadline = time.monotonic() + seconds
while not cases or time.monotonic() < deadline:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    # Written first, since a sanitizer ends the process at once.
    path.write_bytes(data := case(files, seed, cases))
    began = time.thread_time()
    accepted += is_accepted(data)
    cases, slowest = cases + 1, max(slowest, time.thread_time() - began)
faulthandler.cancel_dump_traceback_later()
path.unlink()
print(f"Seed {seed}: {cases:,} cases, {accepted / cases:.0%} accepted, slowest {slowest:.2f} s")
