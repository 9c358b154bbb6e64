"""river's MultinomialNB behind aiohttp: `python -m benchmarks.http.peer PORT`.

It scores an event, remembers it in a dictionary and learns any label that it has. It stores nothing.
"""

import sys
from typing import Any

import msgspec
from aiohttp import web
from river.feature_extraction import BagOfWords
from river.naive_bayes import MultinomialNB


def main() -> None:
    words, model = BagOfWords(), MultinomialNB()
    remembered: dict[str, str] = {}

    def answer(event: dict[str, Any]) -> dict[str, Any]:
        bag: Any = words.transform_one(event["text"])
        shares = model.predict_proba_one(bag)
        remembered[event["id"]] = event["text"]
        if "label" in event:
            model.learn_one(bag, event["label"])
        best = max(shares, key=shares.__getitem__, default=None)
        return {"id": event["id"], "prediction": best, "probabilities": shares}

    async def post_events(request: web.Request) -> web.Response:
        body = msgspec.json.decode(await request.read())
        answers = list(map(answer, body)) if isinstance(body, list) else answer(body)
        return web.Response(
            body=msgspec.json.encode(answers, enc_hook=float), content_type="application/json"
        )

    async def get_readiness(_: web.Request) -> web.Response:
        return web.Response()

    application = web.Application()
    application.add_routes([web.post("/v1/events", post_events), web.get("/readyz", get_readiness)])
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)


if __name__ == "__main__":
    main()
