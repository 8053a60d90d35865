"""A proxy that makes the emulator as strict as Cloud Storage, and on demand as unreliable.

It enforces generation preconditions, which the emulator ignores, and denies the bucket's own metadata, as
roles/storage.objectUser does. After every change it checks that each manifest has all its parts.
"""

import json
import random
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

import requests

_ONE_AT_A_TIME = threading.Lock()


class Gateway(ThreadingHTTPServer):
    """One machine's way to the emulator."""

    def __init__(self, emulator):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.emulator, self.url = emulator, f"http://127.0.0.1:{self.server_port}"
        self.refusal = None  # a status with which to answer everything
        self.refuses = lambda name: True  # which objects that is for
        self.fault_rate, self.stall_seconds = 0, 0  # 429, 503, stalls and lost answers
        self.hold = lambda method, name: False  # requests wait for as long as this is true
        self.held = 0
        self.uploads = {}  # the object of each resumable upload
        self.requests = []  # (method, object, bytes sent, status)
        self.broken = []  # manifests that were seen without a part
        self.rng = random.Random(0)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.hold = lambda *_: False
        self.shutdown()
        self.server_close()

    def names(self, method):
        return [name for each, name, _, status in self.requests if each == method and status < 300]


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        gateway, url = self.server, urlsplit(self.path)
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        in_body = re.search(rb'"name": ("(?:[^"\\]|\\.)*")', body[:2000]) if self.command == "POST" else None
        name = json.loads(in_body[1]) if in_body else query.get("name") or unquote(url.path.partition("/o/")[2])
        name = gateway.uploads.get(query.get("upload_id"), name)
        method = "READ" if query.get("alt") == "media" else self.command
        gateway.held += gateway.hold(method, name)
        while gateway.hold(method, name):
            time.sleep(0.01)
        fault = gateway.rng.choice([429, 503, "stall", "lost"]) if gateway.rng.random() < gateway.fault_rate else None
        if fault == "stall":
            time.sleep(gateway.stall_seconds)
        refusal = gateway.refusal if gateway.refuses(name) else None
        status, headers, content = refusal or (fault if fault in (429, 503) else None), {}, b"{}"
        if re.fullmatch(r"/storage/v1/b/[^/]+", url.path):
            status = 403
        with _ONE_AT_A_TIME:
            if not status and "ifGenerationMatch" in query and query["ifGenerationMatch"] != self.generation(name):
                status = 412
            if not status:
                answer = requests.request(
                    self.command, gateway.emulator.url + self.path, data=body, headers=self.headers
                )
                status, headers, content = answer.status_code, answer.headers, answer.content
                if "Location" in headers:
                    gateway.uploads[parse_qs(urlsplit(headers["Location"]).query)["upload_id"][0]] = name
                elif status < 300 and "/checkpoints/" in name and method in ("POST", "PUT", "DELETE"):
                    self.audit(method, name, body)
        gateway.requests.append((method, name, len(body), status))
        with suppress(OSError):
            self.send_response(503 if fault == "lost" else status)
            for header in headers.keys() - {"Content-Length", "Server", "Date"}:
                self.send_header(header, headers[header])
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def generation(self, name):
        emulator = self.server.emulator
        answer = requests.get(f"{emulator.url}/storage/v1/b/{emulator.name}/o/{quote(name, safe='')}")
        return answer.json()["generation"] if answer.ok else "0"

    def audit(self, method, name, body):
        needs, run = self.server.emulator.checkpoint_files, name.partition("/checkpoints/")[0]
        if method == "DELETE":
            needs.pop(name, None)
        else:
            parts = re.findall(rb'"(checkpoints/[^"]*zst)"', body) if name.endswith(".json") else []
            needs[name] = {f"{run}/{part.decode()}" for part in parts}
        self.server.broken += [manifest for manifest, parts in needs.items() if not parts <= needs.keys()]

    def log_message(self, *_):
        pass
