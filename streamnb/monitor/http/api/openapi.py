"""The OpenAPI 3.1 description that GET /openapi.json serves."""

from importlib.metadata import version
from typing import Any

from streamnb.model.steps import STATUSES
from streamnb.monitor.http.api.bodies import MAX_LIST_ITEMS
from streamnb.monitor.http.api.lookups import DEFAULT_LIMIT, MAX_LIMIT, SHARDS_HEADER
from streamnb.monitor.http.service import Service

Json = dict[str, Any]

EXPLAIN = ("none", "sensors", "tokens")

_REFUSALS = {
    400: "The message or a parameter cannot be used.",
    401: "`unauthorized`: the token is missing or wrong.",
    403: "`cross_site` or `wrong_host`: another site's page may have sent this.",
    404: "`not_enabled`: the route is off. `unknown_event`: no such event is remembered.",
    408: "`timeout`: the body did not arrive.",
    409: "`read_only`: this daemon has nowhere to store a label.",
    413: "`too_large`: the body or the list is over its limit.",
    421: "`other_replica`: another replica holds this id.",
    429: "`overloaded`: nothing was done. Send it again.",
    503: "It cannot be served now, and may or may not have taken effect. Send it again.",
}
_OF_A_POST, _OF_A_LOOKUP = (400, 401, 408, 413, 429, 503), (400, 401, 403, 404, 429, 503)


def describe(service: Service) -> Json:
    """The description of all the routes under /v1, with the keys of this daemon's config."""
    event_id = _parameter("id", _typed("string"), "Percent-encoded. A number is written in digits.", "path")
    filters = [
        _parameter("status", _enum(STATUSES), "The published status."),
        _parameter("prediction", _typed("string"), "The published class."),
        _parameter("tenant", _typed("string"), "Needs `input.tenant`."),
        _parameter("labelled", _typed("boolean"), "Whether it has a label, sent or assumed."),
        _parameter(
            "limit", _typed("integer", minimum=1, maximum=MAX_LIMIT, default=DEFAULT_LIMIT), "At most."
        ),
        _parameter("before", _typed("string"), "Where to go on, as the Link header gives it."),
    ]
    found = _response(
        "Newest first. It may be short, and have more behind it.", _list(_ref("RememberedEvent"))
    )
    found["headers"] = {
        "Link": _header('`<?…&before=…>; rel="next"`, unless the search reached the oldest event.'),
        SHARDS_HEADER: _header("This replica's shards and the group's, as in `2/4`."),
    }
    scored = _answers("The prediction, or a list with an answer for each item.", "Prediction")
    remembered = _answers(
        "As /v1/predict. A label that is posted here is accepted.", "Prediction", "Accepted"
    )
    accepted = _answers("The label is stored, or else each that has no refusal in the list.", "Accepted")
    explain = _parameter("explain", _enum(EXPLAIN), "By default, `output.explain`.")
    paths = {
        "/v1/predict": {
            "post": _operation("predict", "Score events, and remember nothing", {200: scored}, _OF_A_POST)
            | {"parameters": [explain], "requestBody": _body("Event")}
        },
        "/v1/events": {
            "post": _operation(
                "postEvents", "Score events and remember them", {200: remembered}, (*_OF_A_POST, 403, 404)
            )
            | {"requestBody": _body("Event")},
            "get": _operation("listEvents", "The latest remembered events", {200: found}, _OF_A_LOOKUP)
            | {"parameters": filters},
        },
        "/v1/events/{id}": {
            "get": _operation(
                "getEvent",
                "A remembered event, with today's explanation",
                {200: _response("The event.", _ref("RememberedEvent"))},
                (*_OF_A_LOOKUP, 421),
            )
            | {"parameters": [event_id]}
        },
        "/v1/labels": {
            "post": _operation(
                "postLabels", "Set, change or withdraw labels", {202: accepted}, (*_OF_A_POST, 403, 404, 409)
            )
            | {"requestBody": _body("Label")}
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamnb", "version": version("streamnb")},
        "paths": paths,
        "security": [] if service.token is None else [{"token": []}],
        "components": {
            "schemas": _message_schemas(service) | _answer_schemas(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _message_schemas(service: Service) -> Json:
    config, label = service.config, _typed(["string", "integer", "boolean", "null"])
    keys, feedback = config.input, config.label_keys
    identifier = _typed(["string", "integer", "null"])
    event = {keys.id: identifier, keys.label: label}
    if keys.tenant:
        event[keys.tenant] = identifier | {"description": "Its tenant."}
    if keys.time:
        about_time = f"Its time: a date, or epoch {keys.time_unit}."
        event[keys.time] = _typed(["string", "number", "null"], description=about_time)
    event |= {
        name: {"description": f"A field of the type {each.type}."} for name, each in config.fields.items()
    }
    about_event = "It needs one field or more. A dotted key may be written as nested objects."
    about_label = f"Null withdraws. The labels topic's `{feedback.id}` and `{feedback.label}` are read too."
    return {
        "Event": _object({}, event) | {"description": about_event},
        "Label": _object({}, {"id": _typed(["string", "integer"]), "label": label})
        | {"description": about_label},
    }


def _answer_schemas() -> Json:
    text, number, maybe_text = _typed("string"), _typed("number"), _typed(["string", "null"])
    by_class = _typed("object", additionalProperties=number)
    verdict = {
        "id": _typed(["string", "number", "null"]),
        "prediction": maybe_text,
        "probability": _typed(["number", "null"]),
        "probabilities": by_class,
        "status": _enum(STATUSES),
    }
    explanation = {
        "prior": by_class,
        "sensors": _typed("object", additionalProperties=by_class),
        "tokens": _list(_typed("object")),
        "reasons": _list(_typed("object")),
        "event": _typed("object", description="The keys of `output.copy`."),
    }
    remembered = {
        "id": text,
        "time": _typed(["number", "null"], description="Epoch seconds at which its window began."),
        "event": _typed("object", description="Its configured fields, as they were read."),
        "prediction": {"anyOf": [_ref("PublishedPrediction"), _typed("null")]},
        "label": maybe_text,
        "assumed": _typed("boolean"),
    }
    return {
        "Prediction": _object(verdict | {"learned": _typed("integer")}, explanation),
        "PublishedPrediction": _object(verdict, {"learned": _typed("integer")}),
        "RememberedEvent": _object(remembered, {"tenant": maybe_text, "explanation": _ref("Prediction")}),
        "Accepted": _object({"accepted": _typed("boolean")}, {}),
        "Refusal": _object({"reason": text, "detail": text}, {}),
    }


def _operation(name: str, summary: str, answers: dict[int, Json], refusals: tuple[int, ...]) -> Json:
    responses = answers | {code: _response(_REFUSALS[code], _ref("Refusal")) for code in sorted(refusals)}
    for code in (429, 503):
        responses[code]["headers"] = {"Retry-After": _header("Seconds.")}
    return {"operationId": name, "summary": summary, "responses": {str(k): v for k, v in responses.items()}}


def _answers(description: str, *names: str) -> Json:
    one = list(map(_ref, names))
    return _response(description, {"anyOf": [*one, _list({"anyOf": [*one, _ref("Refusal")]})]})


def _body(name: str) -> Json:
    schema = {"oneOf": [_ref(name), _list(_ref(name)) | {"maxItems": MAX_LIST_ITEMS}]}
    return _response("One, or a list. The content type is not looked at.", schema) | {"required": True}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _parameter(name: str, schema: Json, description: str, place: str = "query") -> Json:
    return {
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": schema,
    }


def _header(description: str) -> Json:
    return {"description": description, "schema": _typed("string")}


def _object(required: Json, optional: Json) -> Json:
    return _typed("object", properties=required | optional, required=list(required))


def _list(items: Json) -> Json:
    return _typed("array", items=items)


def _enum(values: tuple[str, ...]) -> Json:
    return _typed("string", enum=list(values))


def _typed(kind: str | list[str], **more: Any) -> Json:
    return {"type": kind, **more}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
