"""A small internet on the test machine's loopback: a resolver, web and git servers, raw services and proxies.

Everything that arrives is appended to `seen.jsonl` in the working directory, before it is answered.
"""

import base64
import gzip
import hashlib
import json
import os
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time
import urllib.parse
import zlib
from http.server import BaseHTTPRequestHandler

PUBLIC, NGINX, PRIVATE, PUBLIC_V6 = "203.0.113.10", "203.0.113.20", "10.9.9.9", "2001:db8::10"
ADDRESSES = {
    "six.test": [PUBLIC_V6],
    "half.test": ["2001:db8::11", PUBLIC],
    "nginx.test": [NGINX],
    "inner.ok.test": [PRIVATE],
    "loop.ok.test": ["127.0.0.1"],
    "missing.test": [],
    "hidden.ok.test": [],
}
PROXY_LOGIN = b"me:p@ss"

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("server.pem", "server.key")
LOG = os.open("seen.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
released = threading.Event()
turns = threading.Semaphore(0)


def record(kind: str, **facts: object) -> None:
    os.write(LOG, json.dumps({"kind": kind, **facts}).encode() + b"\n")


class Resolver(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, channel = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[at + 2]
        record("lookup", name=name)
        if name.startswith("silent"):
            return
        known = ADDRESSES.get(name, [PUBLIC] if name.endswith(".test") else [])
        family = socket.AF_INET6 if kind == 28 else socket.AF_INET
        found = [socket.inet_pton(family, it) for it in known if (":" in it) == (kind == 28)]
        answers = b"".join(struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(it)) + it for it in found)
        head = struct.pack("!HHHHH", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
        channel.sendto(query[:2] + head + query[12 : at + 5] + answers, self.client_address)


class Web(BaseHTTPRequestHandler):
    """`/NAME/...` is served by the method `serve_NAME`, and anything else is greeted."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        if self.path == "/too-large":
            return self.reply(b"too large\n", 413, Connection="close")
        self.body = self.read_body()
        self.login = self.headers.get("Authorization", "").encode()
        record(
            "request",
            method=self.command,
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.body[:4096].decode("latin-1"),
            size=len(self.body),
            address=self.request.getsockname()[0],
            connection=self.client_address[1],
        )
        self.route()

    def route(self) -> None:
        name = self.path.split("?")[0].split("/")[1]
        getattr(self, f"serve_{name}", lambda: self.reply(b"hello from the mock\n"))()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_: object) -> None:
        pass

    def read_body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def begin(self, status: int = 200, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body: bytes, status: int = 200, **headers: str) -> None:
        self.begin(status, Content_Length=str(len(body)), **headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def trickle(self, data: bytes, **headers: str) -> None:
        self.begin(Transfer_Encoding="chunked", **headers)
        for byte in data:
            self.chunk(bytes([byte]))
            time.sleep(0.001)
        self.chunk(b"")

    def serve_echo(self) -> None:
        """Sends the login back, in the way that the rest of the path names."""
        said = b"<" + self.login + b">\n"
        match self.path.split("?")[0].removeprefix("/echo/"):
            case "header":
                self.reply(b"", X_Said=said.decode().strip())
            case "status":
                self.wfile.write(b"HTTP/1.1 401 %s\r\nContent-Length: 0\r\n\r\n" % self.login)
            case "trickle":
                self.trickle(said)
            case "large":
                self.reply(b"." * 700_000 + said + b"." * 700_000)
            case "gzip":
                self.reply(gzip.compress(said), Content_Encoding="gzip")
            case "gzip-trickle":
                self.trickle(gzip.compress(said[:20]) + gzip.compress(said[20:]), Content_Encoding="gzip")
            case "deflate":
                self.reply(zlib.compress(said), Content_Encoding="deflate")
            case "unknown":
                self.reply(said[::-1], Content_Encoding="reversed")
            case "stored":
                self.reply(gzip.compress(said, mtime=0), Content_Encoding="gzip", ETag='"1"')
            case "decoded":
                self.reply(base64.b64decode(self.login.split()[1]) + b"\n")
            case "url":
                self.reply(f"{self.path} {urllib.parse.unquote(self.path)}\n".encode())
            case _:
                self.reply(said)

    def serve_empty(self) -> None:
        self.reply(b"")

    def serve_v1(self) -> None:
        """An API that answers with what the test has put in `v1.json`."""
        with open("v1.json", "rb") as answer:
            self.reply(answer.read())

    def serve_redirect(self) -> None:
        self.reply(b"", 302, Location="https://other.test/landed")

    def serve_events(self) -> None:
        """The second event waits for a request to `/release`."""
        self.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        self.chunk(b"data: first\n\n")
        released.wait()
        self.chunk(b"data: " + self.login + b"\n\n")
        self.chunk(b"")

    def serve_release(self) -> None:
        released.set()
        self.reply(b"")

    def serve_turns(self) -> None:
        """Sends each message of the request's body, and waits after it for a request to `/next`."""
        self.begin(Transfer_Encoding="chunked")
        for message in self.body.split(b","):
            self.chunk(message)
            turns.acquire()
        self.chunk(b"")

    def serve_next(self) -> None:
        turns.release()
        self.reply(b"")

    def serve_login(self) -> None:
        """Issues a token, a session cookie and a signed URL, each of them new."""
        token, session, signature = (os.urandom(16).hex() for _ in range(3))
        answer = {"access_token": token, "upload": f"https://ok.test/upload?sig={signature}"}
        self.reply(json.dumps(answer).encode(), Content_Type="application/json", Set_Cookie=f"session={session}; Path=/")

    def serve_challenge(self) -> None:
        """Sends its clients elsewhere for their tokens, as a container registry does."""
        self.reply(b"", 401, WWW_Authenticate='Bearer realm="https://other.test/login",service="registry"')

    def serve_once(self) -> None:
        """Closes a connection that looks reusable."""
        self.reply(b"once\n")
        self.close_connection = True

    def serve_unframed(self) -> None:
        """Ends the body by closing, with no TLS farewell. `/unframed/short` has promised more."""
        self.begin(**({"Content_Length": "99"} if self.path.endswith("short") else {}))
        self.wfile.write(b"all of it\n")
        self.close_connection = True

    def serve_socket(self) -> None:
        """A WebSocket that sends the login in two fragments around a ping, and then echoes."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        self.close_connection = True
        for first, payload in (0x01, self.login[:20]), (0x89, self.login), (0x80, self.login[20:]):
            self.send_frame(first, payload)
        while head := self.rfile.read(2):
            size = head[1] & 127
            size = int.from_bytes(self.rfile.read({126: 2, 127: 8}[size]), "big") if size > 125 else size
            mask = self.rfile.read(4)
            payload = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(size)))
            record("message", text=payload[:4096].decode("latin-1"))
            if head[0] != 0x8A:
                self.send_frame(head[0], payload)
            if head[0] == 0x88:
                return

    def send_frame(self, first: int, payload: bytes) -> None:
        size = len(payload)
        self.wfile.write((struct.pack("!BB", first, size) if size < 126 else struct.pack("!BBQ", first, 127, size)) + payload)

    def serve_git(self) -> None:
        """The repositories under `git/`. If one has a file `password`, it wants that.

        One that has a file `azure` serves no client that lacks `multi_ack`, like Azure DevOps.
        """
        path, _, query = self.path.partition("?")
        if os.path.exists(f"git/{path.split('/')[2]}/azure") and b"want " in self.body and b"multi_ack" not in self.body:
            return self.reply(b"TF401041: clients must support multi-ack", 400)
        if os.path.exists(guard := f"git/{path.split('/')[2]}/password"):
            with open(guard, "rb") as password:
                if base64.b64decode(self.login[6:]).partition(b":")[2] != password.read():
                    return self.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
        environment = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "git",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        owner = os.stat("git").st_uid
        backend = subprocess.run(
            ["/usr/bin/git", "http-backend"], input=self.body, env=environment, user=owner, capture_output=True, check=False
        )
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(body, int(headers.pop("Status", "200").split()[0]), **headers)


class SecureWeb(Web):
    def setup(self) -> None:
        self.request = TLS.wrap_socket(self.request, server_side=True)
        super().setup()


class Echo(socketserver.BaseRequestHandler):
    """Sends everything back, and a last word once the client has finished."""

    def handle(self) -> None:
        record("raw", port=self.request.getsockname()[1])
        while data := self.request.recv(65536):
            record("raw-data", size=len(data))
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


class Greeter(Echo):
    def handle(self) -> None:
        self.request.sendall(b"220 ready\r\n")
        super().handle()


class Proxy(socketserver.StreamRequestHandler):
    """Wants a login. It finds every name at the public address, and opens no tunnel to port 80."""

    rbufsize = 0

    def handle(self) -> None:
        lines = list(iter(lambda: self.rfile.readline().strip(), b""))
        method, target, version = lines[0].split()
        record("proxy", method=method.decode(), target=target.decode())
        if not any(line.endswith(b": Basic " + base64.b64encode(PROXY_LOGIN)) for line in lines):
            self.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        elif method != b"CONNECT":
            url = urllib.parse.urlsplit(target)
            headers = [line for line in lines[1:] if not line.lower().startswith(b"proxy-")]
            request = [b" ".join([method, url.path, version]), *headers, b"Connection: close", b"", b""]
            self.relay(url.port or 80, b"\r\n".join(request))
        elif not target.endswith(b":80"):
            self.wfile.write(b"HTTP/1.1 200 Open\r\n\r\n")
            self.relay(int(target.rpartition(b":")[2]))

    def relay(self, port: int, opening: bytes = b"") -> None:
        with socket.create_connection((PUBLIC, port)) as server:
            server.sendall(opening)
            other = {server: self.request, self.request: server}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Socks(Proxy):
    def counted(self) -> bytes:
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self) -> None:
        self.rfile.read(1)
        self.counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        if self.counted() + b":" + self.counted() == PROXY_LOGIN:
            self.wfile.write(b"\1\0")
            self.rfile.read(4)
            name, port = self.counted().decode(), int.from_bytes(self.rfile.read(2), "big")
            record("proxy", method="SOCKS", target=f"{name}:{port}")
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            self.relay(port)


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 1024

    def handle_error(self, *_: object) -> None:
        """Clients hang up on purpose."""


class ServerV6(Server):
    address_family = socket.AF_INET6


def main() -> None:
    servers: list[socketserver.BaseServer] = [socketserver.UDPServer(("127.0.0.1", 53), Resolver)]
    services = {80: Web, 8080: Web, 443: SecureWeb, 8443: SecureWeb, 7007: Echo, 2525: Greeter}
    for address in PUBLIC, PRIVATE, "127.0.0.1", PUBLIC_V6:
        server = ServerV6 if ":" in address else Server
        servers += [server((address, port), handler) for port, handler in services.items()]
    servers += [Server(("127.0.0.1", 1080), Socks), Server(("127.0.0.1", 3128), Proxy)]
    for running in servers:
        threading.Thread(target=running.serve_forever).start()
    print("ready", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    main()
