"""A relay to one port on loopback, which can cut a connection in the middle."""

import contextlib
import select
import socket
import socketserver
import threading


class Cutter(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, to_port):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.planned = []
        self._to_port = to_port
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def cut(self, start, *, request=None, answer=None, times=1):
        """Of the next requests that begin so, pass only that many bytes of the body, or of the answer's."""
        self.planned += [(start.encode(), request, answer)] * times

    def close(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._to_port)) as far:
            first = near.recv(200, socket.MSG_PEEK)
            if plan := next((each for each in self.planned if first.startswith(each[0])), None):
                self.planned.remove(plan)
            _, *bounds = plan or (None, None, None)
            ways = {near: (far, bounds[0], bytearray()), far: (near, bounds[1], bytearray())}
            while True:
                source = select.select(list(ways), [], [])[0][0]
                target, bound, seen = ways[source]
                if not (data := source.recv(1 << 16)):
                    return None
                seen += data
                if bound is not None and 0 <= (head := seen.find(b"\r\n\r\n")) <= len(seen) - 4 - bound:
                    return target.sendall(seen[len(seen) - len(data) : head + 4 + bound])
                target.sendall(data)
