"""Whole messages of bytes between two processes."""

import select
import socket
import struct

_LENGTH_BYTES = 8


class Channel:
    """Each message crosses in one system call, without the GIL.

    multiprocessing's Connection allocates anew for every piece of a large message, and can pickle.
    """

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def send(self, *messages: bytes) -> None:
        for message in messages:
            self._socket.sendall(len(message).to_bytes(_LENGTH_BYTES))
            if message:
                self._socket.sendall(message)

    def receive(self) -> bytes:
        """Raises EOFError once the other process has gone."""
        return self._read(int.from_bytes(self._read(_LENGTH_BYTES)))

    def has_message(self, seconds: float) -> bool:
        """Waits that long for one. The other process's end counts as one."""
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        return bool(waiting.poll(seconds * 1000))

    def limit_silence(self, seconds: float) -> None:
        """After that long, receiving raises BlockingIOError."""
        # settimeout would turn MSG_WAITALL off.
        interval = struct.pack("ll", *divmod(round(seconds * 1e6), 1_000_000))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, interval)

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> bytes:
        message = b""
        # A signal can cut even MSG_WAITALL short.
        while len(message) < size:
            if not (piece := self._socket.recv(size - len(message), socket.MSG_WAITALL)):
                raise EOFError
            message += piece
        return message
