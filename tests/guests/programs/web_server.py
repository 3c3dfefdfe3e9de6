"""A threaded HTTP server, with a client of its own that checks every answer until stdin ends."""

import hashlib
import http.server
import select
import sys
import threading
import urllib.request

BODY = bytes(range(256)) * 4096


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(hashlib.sha256(BODY).digest() + BODY)

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    assert client.open(f"http://127.0.0.1:{server.server_port}/").read() == hashlib.sha256(BODY).digest() + BODY
