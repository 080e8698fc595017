"""The OpenAI Agents SDK."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from workload import KEY, MODEL, QUESTION, SYSTEM, TIMEOUT_SECONDS, Job, add, run

set_tracing_disabled(True)
job = Job.from_args()
client = AsyncOpenAI(base_url=job.url, api_key=KEY, timeout=TIMEOUT_SECONDS, max_retries=0)
agent = Agent(
    name="clerk",
    instructions=SYSTEM,
    model=OpenAIChatCompletionsModel(MODEL, client),
    tools=[function_tool(add)] if job.tool else [],
)


async def converse() -> str:
    if not job.stream:
        return str((await Runner.run(agent, QUESTION)).final_output)
    answer = ""
    async for event in Runner.run_streamed(agent, QUESTION).stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            answer += event.data.delta
    return answer


run(job, converse)
