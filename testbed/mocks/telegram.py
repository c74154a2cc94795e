"""The part of Telegram's Bot API that a bot with buttons uses, with its limits and errors, on 127.0.0.1:8081.

A test plays the people: POST /test/write, /test/press and /test/fail, and GET /test/state.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

TOKEN = "123456:FAKE-bot-token"
Json = dict[str, Any]

changed = threading.Condition()
updates: list[Json] = []
state: Json = {"messages": [], "notices": [], "errors": [], "confirmed": 0}
failures: list[Json] = []
started: set[int] = set()
open_queries: set[str] = set()
last_sent: dict[int, float] = {}
polls = [0]


class Refusal(Exception):
    def __init__(self, code: int, description: str, retry_after: int | None = None) -> None:
        self.reply: Json = {"ok": False, "error_code": code, "description": description}
        if retry_after:
            self.reply["parameters"] = {"retry_after": retry_after}


def add_update(kind: str, content: Json) -> None:
    updates.append({"update_id": 5000 + len(updates), kind: content})
    changed.notify_all()


def get_updates(call: Json) -> list[Json]:
    polls[0] += 1
    mine, state["confirmed"] = polls[0], max(state["confirmed"], call.get("offset", 0))
    changed.notify_all()

    def fresh() -> list[Json]:
        return [update for update in updates if update["update_id"] >= state["confirmed"]][:100]

    changed.wait_for(lambda: fresh() or polls[0] != mine, call.get("timeout", 0))
    if polls[0] != mine:
        raise Refusal(409, "Conflict: terminated by other getUpdates request")
    return fresh()


def checked(call: Json) -> Json:
    buttons = [button for row in call.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
    if any(not 1 <= len(button["callback_data"].encode()) <= 64 for button in buttons):
        raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
    if "text" not in call:
        return {"buttons": buttons}
    if not 1 <= len(call["text"].encode("utf-16-le")) // 2 <= 4096:
        raise Refusal(400, "Bad Request: message is too long")
    is_plain = "parse_mode" not in call and call.get("link_preview_options", {}).get("is_disabled", False)
    return {"buttons": buttons, "text": call["text"], "is_plain": is_plain}


def send_message(call: Json) -> Json:
    chat = int(call["chat_id"])
    if chat not in started:
        raise Refusal(403, "Forbidden: bot can't initiate conversation with a user")
    if failures:
        raise Refusal(**failures.pop(0))
    if time.monotonic() - last_sent.get(chat, -1) < 0.5:
        raise Refusal(429, "Too Many Requests: retry after 1", 1)
    last_sent[chat] = time.monotonic()
    state["messages"].append({"message_id": len(state["messages"]) + 1, "chat": chat, **checked(call)})
    return {"message_id": len(state["messages"]), "chat": {"id": chat}, "date": int(time.time())}


def edit(call: Json) -> bool:
    for message in state["messages"]:
        if (message["message_id"], message["chat"]) == (call["message_id"], int(call["chat_id"])):
            if message == message | checked(call):
                raise Refusal(400, "Bad Request: message is not modified")
            message |= checked(call)
            return True
    raise Refusal(400, "Bad Request: message to edit not found")


def answer_query(call: Json) -> bool:
    if call["callback_query_id"] not in open_queries or len(call.get("text", "")) > 200:
        raise Refusal(400, "Bad Request: query is too old and response timeout expired or query ID is invalid")
    open_queries.remove(call["callback_query_id"])
    state["notices"].append(call.get("text", ""))
    return True


def write(call: Json) -> None:
    chat = {"id": call["group"], "type": "group"} if "group" in call else {"id": call["from"], "type": "private"}
    started.add(chat["id"])
    add_update("message", {"message_id": 0, "from": {"id": call["from"], "first_name": "Pat"}, "chat": chat, "text": call["text"]})


def press(call: Json) -> None:
    open_queries.add(query := f"query{len(updates)}")
    message = {"message_id": call["message_id"], "chat": {"id": call["from"], "type": "private"}}
    add_update("callback_query", {"id": query, "from": {"id": call["from"]}, "message": message, "data": call["data"]})


METHODS = {
    "getMe": lambda _: {"id": 123456, "is_bot": True, "username": "mock_bot"},
    "getUpdates": get_updates,
    "sendMessage": send_message,
    "editMessageText": edit,
    "editMessageReplyMarkup": edit,
    "answerCallbackQuery": answer_query,
}
CONTROLS = {"write": write, "press": press, "fail": failures.append, "state": lambda _: state}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        _, prefix, name = self.path.split("/")
        with changed:
            try:
                if prefix not in ("test", f"bot{TOKEN}"):
                    raise Refusal(401, "Unauthorized")
                reply = {"ok": True, "result": (CONTROLS if prefix == "test" else METHODS)[name](call)}
            except Refusal as refusal:
                reply = refusal.reply
                state["errors"].append(reply["error_code"])
            body = json.dumps(reply).encode()
        self.send_response(reply.get("error_code", 200))
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 8081), Handler)
print("ready", flush=True)
server.serve_forever()
