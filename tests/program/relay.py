"""Stands between one command and a bag's server, so that a test can stop the command at an exact point."""
import select
import socket

from harness import PATIENCE


class Relay:
    """Starts the command. It is relayed only during the calls below."""

    def __init__(self, bag, *args, directory=None):
        front = bag / f"relay-{len(list(bag.cwd.glob('relay-*')))}"
        front.mkdir(mode=0o700)
        (front / "lock").touch()  # It makes the directory count as a bag.
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(PATIENCE)
            listener.bind(str(front / "socket"))
            listener.listen()
            self.command = bag.start(args[0], "--dir", front, *args[1:])
            self._client = listener.accept()[0]
        self._server = socket.socket(socket.AF_UNIX)
        self._server.connect(str((directory or bag.directory) / "socket"))
        self.sent, self.received = bytearray(), bytearray()

    def until(self, condition):
        """Relays until the condition holds, or the command hangs up."""
        while not condition():
            ready = select.select([self._client, self._server], [], [], PATIENCE)[0]
            assert ready, "nothing came to relay"
            is_request = ready[0] is self._client
            if not (data := ready[0].recv(65536)):
                return
            (self._server if is_request else self._client).sendall(data)
            (self.sent if is_request else self.received).extend(data)

    def finish(self):
        try:
            self.until(lambda: False)
        except ConnectionError:
            pass  # It does not wait for the answer to its goodbye.
        return self.command.wait()

    def kill(self):
        self.command.kill()
        self._client.close()
        self._server.close()
