"""A chat service on loopback. A webhook can also be made to refuse, rate-limit, hang or drip."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from types import SimpleNamespace

HANG, DRIP = "hang", "drip"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, json=payload))
        answer = next((each for word, each in server.answers.items() if word in self.path), 200)
        with suppress(OSError):  # the portal has given up
            if answer == HANG:
                server.is_hanging.set()
                server.released.wait()
                self.answer(200)
            elif answer == DRIP:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not server.released.wait(0.05):
                    self.wfile.write(b".")
            else:
                self.answer(answer)

    def answer(self, status):
        # Real services quote the address in their errors, too.
        body = b"ok" if status == 200 else json.dumps({"description": self.path}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", str(self.server.retry_after))
        self.send_header("Location", "/login")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Webhook)
        self.host = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.answers = {}  # by a word of the path: a status, HANG or DRIP
        self.retry_after = 1800
        self.is_hanging, self.released = Event(), Event()
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def address(self, secret):
        return f"json://{self.host}/{secret}"

    def titles(self, word=""):
        return [each.json["title"] for each in self.requests if word in each.path]

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
