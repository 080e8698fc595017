"""pydantic-ai."""

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from workload import KEY, MODEL, QUESTION, SYSTEM, TIMEOUT_SECONDS, Job, add, run

job = Job.from_args()
client = AsyncOpenAI(base_url=job.url, api_key=KEY, timeout=TIMEOUT_SECONDS, max_retries=0)
model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
agent = Agent(model, instructions=SYSTEM, tools=[add] if job.tool else [])


async def converse() -> str:
    if not job.stream:
        return (await agent.run(QUESTION)).output
    async with agent.run_stream(QUESTION) as result:
        return "".join([text async for text in result.stream_text(delta=True, debounce_by=None)])


run(job, converse)
