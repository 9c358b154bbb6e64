"""A model hub on 127.0.0.1, with as much of Hugging Face's interface as its client needs."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.embedding import tiny

NAME = "maker/tiny"


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.revisions, self.requests, self.is_down = folder, {}, [], False

    def publish(self, seed):
        """Move the branch `main` to a new model, and return its commit."""
        commit = f"{seed + 1:x}" * 40
        tiny.build(self.folder / commit, seed)
        self.revisions |= {"main": commit, commit: commit}
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        match = re.fullmatch(rf"(?:/api/models)?/{NAME}(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        if hub.is_down:
            return self._answer(b"", 503)
        if not match or not (commit := hub.revisions.get(match[2] or "main")):
            return self._answer(b"", 404, {"X-Error-Code": "RevisionNotFound" if match else "RepoNotFound"})
        files = {
            file.relative_to(hub.folder / commit).as_posix(): file.read_bytes()
            for file in (hub.folder / commit).rglob("*.*")
        }
        tags = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if match[1] == "resolve":
            return self._answer(files[match[3]], 200, {"X-Repo-Commit": commit, "ETag": tags[match[3]]})
        tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files]
        return self._answer(json.dumps(tree if match[1] == "tree" else {"id": NAME, "sha": commit}).encode())

    do_HEAD = do_GET

    def _answer(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
