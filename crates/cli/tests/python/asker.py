"""An agent with no library. It asks each argument in turn, or stdin, and prints each answer."""

import json
import os
import sys
import urllib.error
import urllib.request


def ask(question: str) -> str:
    message = {"role": "user", "content": question}
    body = {
        "model": "gpt-5.4-mini",
        "max_completion_tokens": 1000,
        "messages": [message],
    }
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    try:
        with urllib.request.urlopen(request) as reply:
            return str(json.load(reply)["choices"][0]["message"]["content"])
    except urllib.error.HTTPError as error:
        sys.exit(f"{error.code}: {json.load(error)['error']['message']}")


for question in sys.argv[1:] or [sys.stdin.read()]:
    print(ask(question), flush=True)
