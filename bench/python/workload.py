"""What the harness and the Python sides agree on. `src/lib.rs` is the same for Rust."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

MODEL = "model"
KEY = "not-a-real-key"
SYSTEM = "You are a careful clerk. Use the tool for sums."
QUESTION = "What is 17 plus 25?"
ANSWER_WORDS = 50
# With 1,000 calls in flight, the clients' own time-outs would end some.
TIMEOUT_SECONDS = 600.0


@dataclass(frozen=True)
class Job:
    """What a side is to do. Each of `agents` conversations has one turn."""

    url: str
    agents: int
    at_once: int
    stream: bool
    tool: bool
    warm_up: bool

    @classmethod
    def from_args(cls) -> "Job":
        given = json.loads(sys.argv[1])
        return cls(**{name: given[name] for name in cls.__dataclass_fields__})


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def run(job: Job, converse: Callable[[], Awaitable[str]]) -> None:
    """Holds the job's conversations, and prints what they took."""
    numbers = iter(range(job.agents))

    async def checked() -> None:
        answer = await converse()
        if len(answer.split(" ")) != ANSWER_WORDS:
            raise RuntimeError(f"the answer is not the server's: {answer}")

    async def worker() -> None:
        for _ in numbers:
            await checked()

    async def measure() -> None:
        if job.warm_up:
            await checked()
        before_kib, started = _memory_kib("VmRSS:"), time.process_time()
        await asyncio.gather(*(worker() for _ in range(job.at_once)))
        cpu_us = (time.process_time() - started) * 1e6
        cost = {"cpu_us": cpu_us, "before_kib": before_kib, "peak_kib": _memory_kib("VmHWM:")}
        print(json.dumps(cost))

    asyncio.run(measure())


def _memory_kib(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))
