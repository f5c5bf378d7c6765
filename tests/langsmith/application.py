"""An application that uses the real LangSmith SDK, which reads its endpoint from the environment when it is imported.

`python -m tests.langsmith.application NAME` runs one of these functions.
"""

import asyncio
import os
import sys
from uuid import uuid4

from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith import Client, evaluate, traceable
from langsmith.run_trees import get_cached_client
from langsmith.schemas import Attachment, Example
from langsmith.utils import LangSmithNotFoundError


def ask(function, thread, *arguments, version="b", client=None):
    extra = {"run_id": (run_id := uuid4()), "metadata": {"thread_id": thread, "agent_version": version}}
    result = function(*arguments, langsmith_extra=extra | {"client": client})
    return run_id, result


@traceable(run_type="retriever")
def search(query):
    return [{"page_content": "七天无理由", "type": "Document"}]


@traceable
def answer(text):
    search(text)
    return "可以。"


@traceable
def look(text, photo: Attachment):
    return answer(text)


@traceable
def stream(question):
    yield from ("In ", "Lyon.")


@traceable
async def later(question):
    return {"answer": "Soon."}


def turns():
    ask(look, "attachment", "能退吗?", Attachment(mime_type="image/png", data=os.urandom(2**21)))
    ask(answer, "unbatched", "能退吗?", client=Client(auto_batch_tracing=False))
    info = {"batch_ingest_config": get_cached_client().info.batch_ingest_config | {"use_multipart_endpoint": False}}
    ask(answer, "batch", "能退吗?", client=(batching := Client(info=info)))
    batching.flush()
    list(ask(stream, "stream", "Where?")[1])
    asyncio.run(ask(later, "async", "When?")[1])
    chain = RunnableLambda(lambda question: "Yes.")
    chain.invoke("Really?", {"metadata": {"conversation_id": "chain", "agent_version": "b"}})
    PromptTemplate.from_template("{word}").invoke({"word": "no turn"}, {"metadata": {"agent_version": "b"}})
    wait_for_all_tracers()


def feedback():
    client = get_cached_client()
    runs = {thread: ask(answer, thread, "能退吗?")[0] for thread in ("deleted", "updated", "corrected", "thread")}
    client.delete_feedback(client.create_feedback(trace_id=runs["deleted"], key="user_feedback", score=0).id)
    vote = client.create_feedback(runs["updated"], key="user_feedback", score=0)
    client.update_feedback(vote.id, score=1, comment="好了")
    client.create_feedback(runs["corrected"], key="thumbs", value="👎", correction={"answer": "不能。"})
    client.create_feedback(key="tone", score=0.5, thread_id="thread", project_id=uuid4())


def experiment():
    examples = [Example(id=uuid4(), dataset_id=uuid4(), inputs={"text": "能退吗?"}, created_at="2026-01-01T00:00:00Z")]

    def user_feedback(outputs):
        return False

    def target(inputs):
        return {"answer": answer(inputs["text"])}

    results = evaluate(target, data=examples, evaluators=[user_feedback], metadata={"agent_version": "b"})
    assert len(list(results)) == 1


def unserved():
    client = get_cached_client()
    for call in (
        lambda: client.read_dataset(dataset_name="cases"),
        lambda: client.pull_prompt("greeting"),
        lambda: client.read_run(uuid4()),
        lambda: list(client.list_feedback()),
        lambda: list(client.list_runs(project_name="shop")),
        lambda: client.create_presigned_feedback_token(uuid4(), "vote"),
    ):
        try:
            call()
        except LangSmithNotFoundError as error:
            assert "This is canaryloop" in str(error), error
        else:
            raise AssertionError("It was served.")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    get_cached_client().flush()
