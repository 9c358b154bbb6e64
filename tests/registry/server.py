"""A stand-in for the Confluent Schema Registry, with the routes and error codes of its API reference."""

import base64
import json
import re
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient

HANG, DROP = "hang", "drop"  # faults, besides a status and a body


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class StandInRegistry:
    """It listens on loopback. While `fault` is set, that is its answer to everything."""

    def __init__(self, login=None, certificate=None):
        self.schemas, self.subjects, self.requests = [], {}, []
        self.login, self.fault, self.has_guids, self.incompatible = login, None, True, set()
        self._closed = threading.Event()
        handler = type("Handler", (_Handler,), {"registry": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, path, query, body):
        as_descriptor = query.get("format") == ["serialized"]
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if int(found[1]) >= 2**31:  # the framework cannot read it as an Integer
                return _error(404, "HTTP 404 Not Found")
            return self._schema(int(found[1]), as_descriptor)
        if (found := re.fullmatch(r"/schemas/guids/([\w-]+)", path)) and self.has_guids:
            numbers = {self._guid(number): number for number in range(1, len(self.schemas) + 1)}
            return self._schema(numbers.get(found[1], 0), as_descriptor)
        if found := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path):
            subject = unquote(found[1])
            if method == "POST" and found[2]:
                return self._register(subject, _stored(body))
            if (versions := self.subjects.get(subject)) is None:
                return _error(40401, "Subject not found")
            if method == "GET" and found[2] and not found[3]:
                return 200, list(range(1, len(versions) + 1))
            if method == "POST":
                stored = [self.schemas[number - 1] for number in versions]
                if _stored(body) not in stored:
                    return _error(40403, "Schema not found")
                version = stored.index(_stored(body)) + 1
            elif not 1 <= (version := int(found[3])) <= len(versions):
                return _error(40402, "Version not found")
            _, schema = self._schema(versions[version - 1], as_descriptor)
            return 200, schema | {"subject": subject, "version": version, "id": versions[version - 1]}
        return _error(404, "HTTP 404 Not Found")

    def _guid(self, number):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(self.schemas[number - 1])))

    def _schema(self, number, as_descriptor):
        if not 1 <= number <= len(self.schemas):
            return _error(40403, f"Schema {number} not found")
        schema = self.schemas[number - 1] | {"guid": self._guid(number)}
        if schema.get("schemaType") == "PROTOBUF" and not as_descriptor:
            schema["schema"] = 'syntax = "proto3";'
        return 200, schema

    def _register(self, subject, schema):
        if subject in self.incompatible:
            return _error(409, "Schema being registered is incompatible with an earlier schema")
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return 200, {"id": number, "guid": self._guid(number)}


def _stored(body):
    """The registry leaves out the type where it is Avro, and references where there are none."""
    return {
        key: body[key]
        for key in ("schema", "schemaType", "references")
        if body.get(key) not in (None, "AVRO", [])
    }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.registry, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        registry.requests.append((self.command, url.path))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if (fault := registry.fault) in (HANG, DROP):
            registry._closed.wait(None if fault == HANG else 0)
            return
        if registry.login not in (None, login):
            fault = _error(401, f"Unauthorized: {login}")
        status, answer = fault or registry.answer(self.command, url.path, parse_qs(url.query), body)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
