"""Talks to teams with the A2A SDK's client. The arguments are the server's URL and the token."""

import asyncio
import sys

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import proto_helpers as helpers
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
)


async def connect(team: str, *, streaming: bool) -> Client:
    http = httpx.AsyncClient(
        headers={"Authorization": f"Bearer {sys.argv[2]}"}, timeout=120
    )
    config = ClientConfig(httpx_client=http, streaming=streaming)
    return await create_client(f"{sys.argv[1]}/a2a/{team}", config)


def request(text: str, **ids: str) -> SendMessageRequest:
    return SendMessageRequest(
        message=helpers.new_text_message(text, role=Role.ROLE_USER, **ids)
    )


def show(task: Task) -> None:
    said = [helpers.get_artifact_text(artifact) for artifact in task.artifacts]
    print(
        TaskState.Name(task.status.state),
        *(said or [helpers.get_message_text(task.status.message)]),
    )


async def say(client: Client, text: str, **ids: str) -> Task:
    events = [event async for event in client.send_message(request(text, **ids))]
    task = await client.get_task(GetTaskRequest(id=events[0].task.id))
    parts = [part for event in events for part in event.artifact_update.artifact.parts]
    if parts:
        assert "".join(part.text for part in parts) == helpers.get_artifact_text(
            task.artifacts[0]
        )
    show(task)
    return task


async def main() -> None:
    for streaming in (True, False):
        desk = await connect("desk", streaming=streaming)
        first = await say(desk, "I live in Zurich.")
        await say(desk, "Where?", context_id=first.context_id)
        asking = await say(desk, "Ask me.", context_id=first.context_id)
        await say(desk, "Blue", context_id=first.context_id, task_id=asking.id)
        listed = await desk.list_tasks(
            ListTasksRequest(context_id=first.context_id, page_size=2)
        )
        print(len(listed.tasks), "of", listed.total_size)

    panel = await connect("panel", streaming=True)
    last, is_cancelled = None, False
    async for last in panel.send_message(request("Never finish.")):
        if last.HasField("artifact_update") and not is_cancelled:
            task = await panel.cancel_task(
                CancelTaskRequest(id=last.artifact_update.task_id)
            )
            is_cancelled = task.status.state == TaskState.TASK_STATE_CANCELED
    print(is_cancelled, TaskState.Name(last.status_update.status.state))


asyncio.run(main())
