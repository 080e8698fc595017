"""A host on the official SDK. It calls each tool of a stdio server and prints what it saw as JSON.

Usage: host.py MODE REQUEST PROGRAM [ARGUMENT...], where MODE is `auto` or `legacy`.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import Tool


async def call(client: Client, tool: Tool, request: str) -> dict[str, object]:
    reports: list[tuple[float, str | None]] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        reports.append((progress, message))

    result = await client.call_tool(
        tool.name, {"request": request}, progress_callback=note
    )
    return {
        "tool": tool.model_dump(mode="json", by_alias=True),
        "result": result.model_dump(mode="json", by_alias=True),
        "progress": reports,
    }


async def main(mode: str, request: str, program: str, *arguments: str) -> None:
    server = StdioServerParameters(
        command=program, args=list(arguments), env=dict(os.environ)
    )
    async with Client(server, mode=mode, read_timeout_seconds=120) as client:
        tools = (await client.list_tools()).tools
        print(json.dumps([await call(client, tool, request) for tool in tools]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
