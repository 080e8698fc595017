"""LangGraph, through the agent graph that LangChain's `create_agent` compiles."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from workload import KEY, MODEL, QUESTION, SYSTEM, TIMEOUT_SECONDS, Job, add, run

job = Job.from_args()
model = ChatOpenAI(
    model=MODEL,
    base_url=job.url,
    api_key=SecretStr(KEY),
    timeout=TIMEOUT_SECONDS,
    max_retries=0,
    stream_usage=True,
)
agent = create_agent(model, tools=[add] if job.tool else [], system_prompt=SYSTEM)


async def converse() -> str:
    if not job.stream:
        state = await agent.ainvoke({"messages": [HumanMessage(QUESTION)]})
        return str(state["messages"][-1].text)
    chunks = agent.astream({"messages": [HumanMessage(QUESTION)]}, stream_mode="messages")
    return "".join([chunk.text async for chunk, _ in chunks if isinstance(chunk, AIMessageChunk)])


run(job, converse)
