"""Bounds on how much work waits, so that overload is answered at once. For the event loop alone."""

import asyncio

from manyleaf.api.problems import Refusal


class Room:
    """A context that refuses whoever finds no place."""

    __slots__ = ("_activity", "_setting", "places", "taken")

    def __init__(self, places: int, activity: str, setting: str | None = None) -> None:
        self.places, self.taken = places, 0
        self._activity, self._setting = activity, setting

    def refusal(self) -> Refusal:
        remedy = f", or raise MANYLEAF_{self._setting}" if self._setting else ""
        return Refusal(503, f"the server is too busy {self._activity}; try again shortly{remedy}")

    def __enter__(self) -> None:
        if self.taken >= self.places:
            raise self.refusal()
        self.taken += 1

    def __exit__(self, *_: object) -> None:
        self.taken -= 1


class Turns:
    """A few go on at once, and a few more wait."""

    def __init__(self, at_once: int, waiting: int, activity: str) -> None:
        self._room = Room(at_once + waiting, activity, "MAX_WAITING")
        self._turns = asyncio.Semaphore(at_once)

    async def __aenter__(self) -> None:
        self._room.__enter__()
        try:
            await self._turns.acquire()
        except BaseException:
            self._room.__exit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._turns.release()
        self._room.__exit__()
