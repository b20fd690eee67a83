"""A loopback relay that can cut a connection at a chosen request."""

import socket
import threading
from contextlib import suppress

HOST = "127.0.0.1"


def is_kafka_commit(data):
    """An EndTxn request: its length, and then the API key 26."""
    return data[4:6] == b"\0\x1a" and int.from_bytes(data[:4]) == len(data) - 4


def is_postgres_commit(data):
    """By itself, or parsed near the end of a pipeline."""
    return data == b"Q\0\0\0\x0bCOMMIT\0" or b"P\0\0\0\x0e\0COMMIT\0" in data[-100:]


class Blade:
    """Shared by the proxies to one service. Once armed, it cuts the next commit that passes any of them."""

    def __init__(self, is_commit):
        self._is_commit, self._armed, self._fell = is_commit, [], threading.Event()

    def cut(self, *, delivered, patience):
        """With `delivered`, the server gets the commit, and only the answer is lost. False if none came."""
        self._fell.clear()
        self._armed.append(delivered)
        if self._fell.wait(patience):
            return True
        self._armed.clear()
        return False

    def meets(self, data):
        """None to let it pass, or else whether to deliver it before the cut."""
        if self._armed and self._is_commit(data):
            with suppress(IndexError):
                delivered = self._armed.pop()
                self._fell.set()
                return delivered
        return None


class Proxy:
    def __init__(self, target_port, blade):
        self._target, self._blade = (HOST, target_port), blade
        self._listener = socket.create_server((HOST, 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = _in_background(_copy, server, client)
            with suppress(OSError):
                while data := client.recv(262_144):
                    if (delivered := self._blade.meets(data)) is not None:
                        _hang_up(client)
                        if delivered:
                            server.sendall(data)
                            # The answer ends the other thread, which has nobody to give it to.
                            answers.join(5)
                        break
                    server.sendall(data)
            _hang_up(server)
            answers.join()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(262_144):
            target.sendall(data)
    _hang_up(target)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
