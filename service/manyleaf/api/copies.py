"""Stored files as paths, for as long as a request needs them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from fastapi import Depends

from manyleaf.store.errors import UnavailableError
from manyleaf.store.files import Blob


class _Copies(ExitStack):
    def of(self, file: Blob) -> Path:
        """It may have to be downloaded."""
        try:
            return self.enter_context(file.local())
        except FileNotFoundError:
            raise UnavailableError("the stored file is gone; send or submit it again") from None


async def _copies() -> AsyncIterator[_Copies]:
    copies = _Copies()
    try:
        yield copies
    finally:
        await asyncio.to_thread(copies.close)


Copies = Annotated[_Copies, Depends(_copies)]
