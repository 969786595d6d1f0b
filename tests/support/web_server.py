"""The tiny MCP server over HTTP on loopback, by either transport, with an authorization server."""

import base64
import gzip
import hashlib
import json
import queue
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import tiny_server


class WebServer(ThreadingHTTPServer):
    """`/mcp` is streamable, and `/sse` is the older transport. A locked one wants a token."""

    def __init__(self, is_locked):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.is_locked = f"http://127.0.0.1:{self.server_port}", is_locked
        self.sessions, self.streams, self.codes = set(), {}, {}
        self.access, self.refresh = set(), set()
        self.methods, self.grants, self.authorizations = [], [], []

    def end_streams(self):
        for stream in self.streams.values():
            stream.put(None)


@contextmanager
def web_server(*, is_locked=False):
    with WebServer(is_locked) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.end_streams()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        if body is not None:
            headers |= {"content_type": "application/json", "content_encoding": "gzip"}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if body is None else gzip.compress(json.dumps(body).encode()))

    def is_refused(self):
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        if not self.server.is_locked or token in self.server.access:
            return False
        where = f"{self.server.url}/.well-known/oauth-protected-resource"
        self.reply(401, www_authenticate=f'Bearer resource_metadata="{where}"')
        return True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        match url.path:
            case "/.well-known/oauth-protected-resource":
                self.reply(200, {"resource": server.url, "authorization_servers": [server.url]})
            case "/.well-known/oauth-authorization-server":
                steps = ("authorization", "token", "registration", "revocation")
                about = {f"{step}_endpoint": f"{server.url}/{step}" for step in steps}
                about |= {"issuer": server.url, "code_challenge_methods_supported": ["S256"]}
                self.reply(200, about)
            case "/authorization":
                asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
                server.codes[code] = asked
                server.authorizations.append(asked)
                answer = urlencode({"code": code, "state": asked["state"]})
                self.reply(302, location=f"{asked['redirect_uri']}?{answer}")
            case "/sse":
                self.is_refused() or self.stream()
            case _:
                self.reply(405 if url.path == "/mcp" else 404)

    def stream(self):
        session = secrets.token_hex()
        messages = self.server.streams[session] = queue.Queue()
        self.reply(200, content_type="text/event-stream")
        self.wfile.write(f"event: endpoint\r\ndata: /messages?{session}\r\n\r\n".encode())
        while message := messages.get():
            self.wfile.write(f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode())

    def do_POST(self):
        body, url = self.rfile.read(int(self.headers["content-length"])), urlsplit(self.path)
        match url.path:
            case "/registration":
                self.reply(201, {**json.loads(body), "client_id": "made-for-you"})
            case "/token":
                self.grant(dict(parse_qsl(body.decode())))
            case "/revocation":
                self.server.refresh.discard(dict(parse_qsl(body.decode()))["token"])
                self.reply(200)
            case "/mcp":
                self.is_refused() or self.answer_in_session(json.loads(body))
            case "/messages" if not self.is_refused():
                if answer := self.answer(json.loads(body)):
                    self.server.streams[url.query].put(answer)
                self.reply(202)
            case "/sse" | "/elsewhere":
                self.reply(405 if url.path == "/sse" else 404)

    def grant(self, form):
        server = self.server
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] in server.refresh
            server.refresh.discard(form["refresh_token"])
        else:
            asked, digest = server.codes.pop(form["code"]), hashlib.sha256()
            digest.update(form["code_verifier"].encode())
            challenge = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
            is_valid = challenge == asked["code_challenge"]
            is_valid &= all(form[key] == asked[key] for key in ("client_id", "redirect_uri"))
        if not is_valid:
            return self.reply(400, {"error": "invalid_grant"})
        access, refresh = secrets.token_hex(), secrets.token_hex()
        server.access.add(access)
        server.refresh.add(refresh)
        server.grants.append(form["grant_type"])
        tokens = {"access_token": access, "refresh_token": refresh}
        return self.reply(200, {**tokens, "token_type": "Bearer", "expires_in": 3600})

    def answer_in_session(self, message):
        session = self.headers["mcp-session-id"]
        if message.get("method") == "initialize":
            self.server.sessions.add(session := secrets.token_hex())
        if session not in self.server.sessions:
            return self.reply(404 if session else 400)
        answer = self.answer(message)
        return self.reply(200 if answer else 202, answer, mcp_session_id=session)

    def answer(self, message):
        self.server.methods.append(message.get("method"))
        if "id" not in message:
            return None
        return {"jsonrpc": "2.0", "id": message["id"], "result": tiny_server.answer(message)}
