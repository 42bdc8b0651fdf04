"""Markdown for the results, printed as they arrive."""

import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from benchmarks.options import Options

NOT_RUN = "-"
NO_DATA = "skipped: it needs --data"
_PACKAGES = (
    "manyleaf",
    "numpy",
    "scikit-learn",
    "xgboost",
    "xgboost-cpu",
    "lightgbm",
    "catboost",
    "onnxruntime",
    "tl2cgen",
)


def print_setting(options: Options) -> None:
    from manyleaf.core.library import active_kernels
    from manyleaf.core.threads import available_threads

    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    print("# Benchmarks\n")
    print(f"- {_processor()}, {available_threads()} CPUs, {platform.system()} {platform.machine()}")
    print(f"- Python {platform.python_version()}, {', '.join(versions)}")
    print(f"- seed {options.seed}, {options.threads} threads, {active_kernels()} kernels")
    if options.scale != 1:
        print(f"- rows scaled by {options.scale:g}: the targets hold only at full size")


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "unknown processor")


class Table:
    """Prints its heading with its first row, so a table with no rows leaves no trace."""

    def __init__(self, title: str, method: str, columns: Iterable[str]) -> None:
        self._columns = list(columns)
        rule = _line(["---"] * len(self._columns))
        self._heading = f"\n## {title}\n\n{method}\n\n{_line(self._columns)}\n{rule}\n"

    def add(self, *cells: object) -> None:
        padding = [""] * (len(self._columns) - len(cells))
        print(self._heading + _line([*cells, *padding]), flush=True)
        self._heading = ""


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def timed(seconds: float, loss: float) -> str:
    return f"{duration(seconds)} ({loss:.4f})"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def speed_up(ours: float, peers: list[float], target: float | None) -> list[str]:
    """The ratio to the fastest of the peers that finished, and the target."""
    wanted = "" if target is None else f"{target:g}x"
    if not peers:
        return [NOT_RUN, wanted]
    ratio = min(peers) / ours
    return [f"{ratio:.2f}x", "" if target is None else verdict(wanted, ratio >= target)]
