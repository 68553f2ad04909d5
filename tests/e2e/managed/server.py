"""A replica for the tests. It says which version and replica it is."""

import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        time.sleep(0.7 if self.path == "/slow" else 0)
        self.reply(200, f"{os.environ['VERSION']} {os.environ['SKYPILOT_SERVE_REPLICA_ID']}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/ready":
            self.reply(200 if (body, self.headers["Key"]) == (b'{"ask":1}', "sesame") else 403, "")
        else:
            self.do_GET()


print("serving", flush=True)
ThreadingHTTPServer(("", int(os.environ["ALOFT_PORTS"])), Handler).serve_forever()
