"""A server on the official SDK.

It speaks on stdio, or with the argument `http` on a loopback port that it prints.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

server = MCPServer("orders", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def look_up(order: str) -> str:
    """Look up an order."""
    return f"order {order} has shipped"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def count() -> CallToolResult:
    """Say one thing as text and another as structured content."""
    text = TextContent(type="text", text="Counted.")
    return CallToolResult(content=[text], structured_content={"open": 2, "late": 1})


@server.tool()
def refuse() -> str:
    """Fail."""
    raise ToolError("no such order")


@server.tool()
def draw() -> Image:
    """Give content that is not text."""
    return Image(data=bytes(1000), format="png")


@server.tool()
def repeat(text: str, times: int) -> str:
    """Give a long result."""
    return text * times


@server.tool()
def variable(name: str) -> str:
    """Give a variable of the environment."""
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    """Give a header of the request."""
    return (context.headers or {}).get(name, "unset")


@server.tool()
def family() -> str:
    """Start a child, and give the ids of both processes."""
    return f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}"


@server.tool()
async def wait(folder: str) -> str:
    """Never answer, and leave a file at the start and another when cancelled."""
    Path(folder, "started").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path(folder, "cancelled").touch()
    return ""


@server.tool()
def die() -> str:
    """Exit in the middle of a call."""
    print("out of luck", file=sys.stderr, flush=True)
    os._exit(7)


def serve_http() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run(sockets=[listener])


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        serve_http()
    else:
        server.run()
