"""Asks each vendor through its own client, streamed and not, as a script that knows no folkmoot."""

import anthropic
import openai
from google import genai

QUESTION = [{"role": "user", "content": "Ship?"}]


def ask_openai() -> None:
    client = openai.OpenAI()
    chat = client.chat.completions.create(model="gpt-5.4-mini", messages=QUESTION)
    print("chat:", chat.choices[0].message.content)
    chunks = client.chat.completions.create(
        model="gpt-5.4-mini", messages=QUESTION, stream=True
    )
    print(
        "chat stream:",
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
    )
    first = client.responses.create(model="gpt-5.4-mini", input="Ship?")
    print("responses:", first.output_text)
    events = client.responses.create(
        model="gpt-5.4-mini", input="Sure?", previous_response_id=first.id, stream=True
    )
    deltas = (
        event.delta for event in events if event.type == "response.output_text.delta"
    )
    print("responses stream:", "".join(deltas))


def ask_anthropic() -> None:
    client = anthropic.Anthropic()
    request = {"model": "claude-haiku-5-5", "max_tokens": 500, "messages": QUESTION}
    print("anthropic:", client.messages.create(**request).content[0].text)
    with client.messages.stream(**request) as stream:
        print("anthropic stream:", "".join(stream.text_stream))


def ask_gemini() -> None:
    client = genai.Client()
    request = {"model": "gemini-2.5-pro", "contents": "Ship?"}
    print("gemini:", client.models.generate_content(**request).text)
    chunks = client.models.generate_content_stream(**request)
    print("gemini stream:", "".join(chunk.text or "" for chunk in chunks))


for ask in (ask_openai, ask_anthropic, ask_gemini):
    try:
        ask()
    except (openai.APIError, anthropic.APIError, genai.errors.APIError) as error:
        print(f"{ask.__name__} was refused: {type(error).__name__}")
