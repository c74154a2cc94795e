"""A whole agent: agent_loop.py TASK, against an OpenAI-compatible API at $OPENAI_BASE_URL.

The key stays in the vault (`pinfold secret set OPENAI_API_KEY`, with `--host` for another API than OpenAI's).
Each command runs in one live sandbox.
"""

import json
import os
import sys
import urllib.request
from typing import Any

from pinfold import BlindVault, ExecutionSandbox

URL = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": PARAMETERS}}]
MOST_TURNS = 50


def ask_model(messages: list[dict[str, Any]]) -> dict[str, Any]:
    headers = {"Authorization": "Bearer $CREDENTIAL", "Content-Type": "application/json"}
    body = {"model": os.environ.get("MODEL", "gpt-5"), "messages": messages, "tools": TOOLS}
    request = urllib.request.Request(URL, json.dumps(body).encode(), BlindVault().inject("OPENAI_API_KEY", headers, URL))
    with urllib.request.urlopen(request) as response:
        return dict(json.load(response)["choices"][0]["message"])


def main(task: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": task}]
    with ExecutionSandbox(max_runtime_seconds=3600).live() as sandbox:
        for _ in range(MOST_TURNS):
            messages.append(message := ask_model(messages))
            if not message.get("tool_calls"):
                print(message["content"])
                return
            for call in message["tool_calls"]:
                # A refusal comes back as text, with the id to approve, so the model can go on with other work.
                reply = sandbox.call_sync("bash", **json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": reply.text})


if __name__ == "__main__":
    main(sys.argv[1])
