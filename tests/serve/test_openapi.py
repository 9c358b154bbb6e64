"""The served description, against real answers."""

import pytest
from jsonschema import Draft202012Validator, ValidationError

from streamnb.monitor.http.api import lookups
from tests.monitor.support import labelled_events
from tests.serve.support import serving

TOKEN = {"Authorization": "Bearer s3cret"}
EVENT = {"id": "a", "text": "win cash", "account": "acme"}
SETTINGS = {"http": {"token": "s3cret"}, "input": {"tenant": "account"}, "output": {"copy": ["text"]}}


def test_the_description_fits_the_answers(state):
    with serving(state, SETTINGS) as server:
        described = server.get("/openapi.json").json
        for name, schema in described["components"]["schemas"].items():
            Draft202012Validator.check_schema(schema)
            schema["additionalProperties"] = name in ("Event", "Label")  # so that no key goes undescribed
        seen = set()

        def validate(part, value):
            Draft202012Validator(described | part["content"]["application/json"]["schema"]).validate(value)

        def check(path, body=None, headers=TOKEN):
            template = "/v1/events/{id}" if path.startswith("events/") else f"/v1/{path.partition('?')[0]}"
            operation = described["paths"][template]["get" if body is None else "post"]
            reply = server.get(f"/v1/{path}", headers) if body is None else server.post(path, body, headers)
            response = operation["responses"][str(reply.status)]
            validate(response, reply.json)
            assert all(reply.headers[name] for name in response.get("headers", ()))
            if body is not None and reply.status < 300:
                validate(operation["requestBody"], body)
            seen.add((operation["operationId"], reply.status))
            return response

        check("events", EVENT)  # with no classes yet
        check("events", [*labelled_events(50), {"id": 1, "label": "ham"}, {"text": 5}])
        check("labels", [{"id": "own", "text": "hi", "label": "ham"}, {"id": 1}])
        for path in ("predict", "predict?explain=tokens", "events", "labels"):
            check(path, EVENT | {"label": "spam"})
            check(path, {})
            check(path, [1] * 10_001)
            check(path, EVENT, {})
            check(path, EVENT, TOKEN | {"Sec-Fetch-Site": "cross-site"})
        for path in ("events?limit=50", "events?limit=x", "events/a", "events/own", "events/none"):
            check(path)
        with pytest.raises(ValidationError):
            validate(check("events/1"), {"id": "1"})
        server.monitor.engine = None
        check("predict", EVENT)
    operations = {each["operationId"] for path in described["paths"].values() for each in path.values()}
    assert {name for name, status in seen if status < 300} == operations
    assert {status for _, status in seen} == {200, 202, 400, 401, 403, 404, 413, 503}
    assert (
        tuple(each["name"] for each in described["paths"]["/v1/events"]["get"]["parameters"])
        == lookups.PARAMETERS
    )


def test_an_event_is_described_with_every_key_that_the_config_reads(state):
    keys = {"id": "key", "label": "kind", "tenant": "account", "time": "at", "time_unit": "milliseconds"}
    with serving(state, {"input": keys}) as server:
        described = server.get("/openapi.json").json["components"]["schemas"]["Event"]["properties"]
    assert described.keys() == {"key", "kind", "account", "at", "text"}
    assert "milliseconds" in described["at"]["description"]
