"""The service's log: a JSON object on each line of standard error, in every one of its processes.

An exception's message and traceback may quote users' data, so only its type and place are logged.
"""

import json
import logging
import sys
import threading
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_PACKAGE = Path(__file__).parent


def fields(**values: object) -> dict[str, object]:
    """For a logging call's `extra`."""
    return {"fields": values}


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler])
    # A full disk under the log must not print tracebacks of its own.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    log = logging.getLogger("manyleaf")
    log.setLevel(logging.INFO)
    sys.excepthook = lambda _, error, __: log.error("a process failed", exc_info=error)
    threading.excepthook = lambda hook: log.error("a thread failed", exc_info=hook.exc_value)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Other libraries put exceptions and their arguments on further lines.
            "message": record.getMessage().strip().partition("\n")[0],
            "pid": record.process,
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry |= _describe(error)
        return json.dumps({name: value for name, value in entry.items() if value is not None})


def _describe(error: BaseException) -> dict[str, object]:
    ours = [
        f"{Path(frame.f_code.co_filename).relative_to(_PACKAGE)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(_PACKAGE)
    ]
    return {
        "error": type(error).__name__,
        "cause": getattr(error, "strerror", None),
        "at": ours[-1] if ours else None,
    }
