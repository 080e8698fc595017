"""Talks to teams with OpenAI's own client. The arguments are the base URL and the token."""

import base64
import sys

import openai

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

client = openai.OpenAI(base_url=sys.argv[1], api_key=sys.argv[2])
messages: list[dict[str, object]] = []


def say(content: object, *, stream: bool) -> None:
    messages.append({"role": "user", "content": content})
    if stream:
        chunks = client.chat.completions.create(
            model="desk", messages=messages, stream=True
        )
        answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    else:
        reply = client.chat.completions.create(model="desk", messages=messages)
        answer = reply.choices[0].message.content
    messages.append({"role": "assistant", "content": answer})
    print(answer)


print([model.id for model in client.models.list()])
say("I live in Zurich.", stream=False)
say("Where?", stream=True)
say("Ask me.", stream=True)
say("Blue", stream=False)
image = {"url": "data:image/png;base64," + base64.b64encode(PIXEL).decode()}
say(
    [{"type": "text", "text": "See."}, {"type": "image_url", "image_url": image}],
    stream=False,
)

request = {"model": "panel", "messages": [{"role": "user", "content": "Ship?"}]}
with client.chat.completions.stream(
    **request, stream_options={"include_usage": True}
) as events:
    whole = events.get_final_completion()
print(whole.choices[0].message.content, whole.usage.total_tokens > 0)

try:
    client.chat.completions.create(
        **request, tools=[{"type": "function", "function": {"name": "f"}}]
    )
except openai.BadRequestError as error:
    print(error.param, error.code)

endless = [{"role": "user", "content": "Never finish."}]
with client.chat.completions.create(
    model="panel", messages=endless, stream=True
) as chunks:
    print(
        next(text for chunk in chunks if (text := chunk.choices[0].delta.content))[:2]
    )
