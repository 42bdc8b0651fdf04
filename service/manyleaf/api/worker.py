"""One more process that answers requests, on the first one's socket."""

import socket
from contextlib import closing

import orjson

from manyleaf.api.heap import prepare_heap
from manyleaf.api.server import answer_requests
from manyleaf.api.settings import Settings
from manyleaf.api.team import Member
from manyleaf.jobs.child import join_parent
from manyleaf.store.repository import Repository


def main() -> None:
    prepare_heap()
    channel = join_parent(is_expendable=False)
    settings = Settings(**orjson.loads(channel.receive()))
    with (
        socket.socket(fileno=int(channel.receive())) as listener,
        closing(Repository(settings.models, settings.database, as_guest=True)) as repository,
    ):
        answer_requests(settings, repository, listener, Member(channel))


if __name__ == "__main__":
    main()
