"""An OAuth provider with the device grant, and an MCP server that wants its token, on 127.0.0.1:8082.

GET /enter stands for the person who enters the code. The first access token has expired when it is given.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl

entered: list[bool] = []


def token(form: dict[str, str]) -> tuple[int, dict[str, Any]]:
    if form.get("refresh_token") == "fake-refresh":
        return 200, {"access_token": "fake-access-2", "expires_in": 3600}
    if form.get("device_code") != "fake-device" or not form["grant_type"].endswith(":device_code"):
        return 400, {"error": "invalid_grant"}
    if not entered:
        return 400, {"error": "authorization_pending"}
    return 200, {"access_token": "fake-access-1", "refresh_token": "fake-refresh", "expires_in": 1}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        entered.append(True)
        self.reply(200, "{}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/device":
            self.reply(200, json.dumps({"device_code": "fake-device", "user_code": "WDJB-MJHT", "verification_uri": "/enter"}))
        elif self.path == "/token":
            status, reply = token(dict(parse_qsl(body)))
            self.reply(status, json.dumps(reply))
        else:
            self.mcp(json.loads(body))

    def mcp(self, call: dict[str, Any]) -> None:
        credential = self.headers.get("authorization")
        if credential not in ("Bearer fake-access-2", "Bearer fake-static"):
            return self.reply(401, "")
        if call["method"] != "initialize" and self.headers.get("mcp-session-id") != "one":
            return self.reply(400, "")
        result = {
            "initialize": {"protocolVersion": "2025-06-18"},
            "tools/list": {"tools": [{"name": "echo", "description": "Repeats what it was sent"}]},
            "tools/call": {"content": [{"type": "text", "text": f"{call.get('params')} with {credential}"}]},
        }.get(call["method"])
        event = json.dumps({"jsonrpc": "2.0", "id": call.get("id"), "result": result})
        return self.reply(200, f"event: message\ndata: {event}\n\n") if result else self.reply(202, "")

    def reply(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("mcp-session-id", "one")
        self.send_header("content-type", "text/event-stream" if body.startswith("event:") else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


server = HTTPServer(("127.0.0.1", 8082), Handler)
print("ready", flush=True)
server.serve_forever()
