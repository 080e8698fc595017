"""An agent made with the A2A SDK. It prints its address, and notes each call in `calls`."""

import asyncio
import socket
import sys
from collections import Counter
from pathlib import Path

import uvicorn
from a2a.helpers import proto_helpers as helpers
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette


def note(line: str) -> None:
    with Path("calls").open("a") as calls:
        print(line, file=calls)


class Guide(AgentExecutor):
    def __init__(self) -> None:
        self.turns: Counter[str] = Counter()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input().splitlines()[-1]
        note(f"{text} {context.call_context.state['headers'].get('x-key')}")
        if context.current_task is None:
            await event_queue.enqueue_event(
                helpers.new_task_from_user_message(context.message)
            )
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        self.turns[context.context_id] += 1
        if text == "Ask me.":
            await task.requires_input(
                task.new_agent_message([Part(text="Which city?")])
            )
        elif text == "Fail.":
            await task.failed(task.new_agent_message([Part(text="No seats")]))
        elif text == "Never finish.":
            await task.add_artifact([Part(text="Once upon a time")])
            await asyncio.Event().wait()
        else:
            await task.add_artifact([Part(text=f"Re {text}")], artifact_id="a")
            turn = Part(text=f" (turn {self.turns[context.context_id]})")
            await task.add_artifact(
                [turn], artifact_id="a", append=True, last_chunk=True
            )
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        note("cancelled")
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = AgentCard(
    name="guide",
    description="Knows cities.",
    version="1",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[
        AgentSkill(
            id="cities", name="Cities", description="Knows them.", tags=["travel"]
        )
    ],
    capabilities=AgentCapabilities(streaming=sys.argv[1] == "streaming"),
    supported_interfaces=[
        AgentInterface(
            url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
        )
    ],
)
handler = DefaultRequestHandler(Guide(), InMemoryTaskStore(), card)
app = Starlette(
    routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
)
print(url, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run(sockets=[listener])
