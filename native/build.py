"""The cffi builder of manyleaf.core._native. setup.py runs it from the project's root."""

from pathlib import Path

from cffi import FFI

NATIVE = Path("native")


def without_hash_lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def files(pattern: str) -> list[str]:
    return sorted(
        str(path) for folder in (NATIVE, NATIVE / "kernels") for path in folder.glob(pattern)
    )


builder = FFI()
builder.cdef("\n".join(without_hash_lines(NATIVE / "manyleaf.h")))
builder.set_source(
    "manyleaf.core._native",
    '#include "manyleaf.h"',
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=[str(NATIVE)],
    libraries=["m"],
    extra_compile_args=without_hash_lines(NATIVE / "flags.txt"),
    extra_link_args=["-pthread"],
)
