"""An agent that does what its question says, as a function or as a command, and evaluators."""

import json
import os
import sys
import time


def answer(request):
    print("Chatter of a library.")
    match request["question"]:
        case "crash":
            raise ValueError("没有数据")
        case "die":
            os._exit(7)
        case "hang":
            while True:
                pass
        case "nonsense":
            return ["what"]
        case "wrong field":
            return {"answer": "42", "cost_usd": -1}
    return {"answer": "42", "evidence": [json.dumps(request, ensure_ascii=False)], "intent": str(os.getpid())}


async def answer_later(request):
    import asyncio

    await asyncio.sleep(0)
    return answer(request)


def evaluate(case, reply):
    if reply["answer"] == "hang":
        time.sleep(60)
    return {"long": 0.2, "short": 0.9, "no": False, "skip": None, "text": "good", "nan": float("nan")}[reply["answer"]]


if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
