"""A TCP proxy on loopback, which records what passes and can break its connections."""
import socket
import struct
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.recorded = bytearray()
        self.last_words = None  # Once these bytes have passed, nothing else does.
        self._sockets = []
        self._stalled = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._stalled:
                if self.last_words and self.last_words in self.recorded:
                    continue
                self.recorded += data
                sink.sendall(data)
        if source not in self._stalled:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """The present connections stay open, and pass nothing more."""
        self._stalled.update(self._sockets)

    def reset(self):
        ends, self._sockets = self._sockets, []
        self._stalled.update(ends)
        for end in ends:
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RD)  # Wakes its thread.
            end.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
