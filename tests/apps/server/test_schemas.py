"""Every reply is what /openapi.json says it is, by a validator that knows nothing of pydantic."""

import pytest
from fastapi.testclient import TestClient
from jsonschema import Draft202012Validator
from support import FIXTURES

from partwise.apps.server import Access, Workbench, create_app

UPLOAD = {"file": ("ring.png", (FIXTURES / "images/ring.png").read_bytes())}


def client_of(model):
    return TestClient(create_app(Workbench(model), Access()), base_url="http://127.0.0.1")


def validator_of(client, reply):
    """Stricter than the schema, in that a field which it doesn't list is an error."""
    document, request = client.get("/openapi.json").json(), reply.request
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    replies = document["paths"][request.url.path][request.method.lower()]["responses"]
    schema = replies[str(reply.status_code)]["content"]["application/json"]["schema"]
    return Draft202012Validator(schema | {"components": document["components"]})


def assert_described(client, reply, status):
    assert reply.status_code == status
    validator, body = validator_of(client, reply), reply.json()
    validator.validate(body)
    for name in body:
        assert not validator.is_valid({key: body[key] for key in body if key != name})
        assert not validator.is_valid(body | {name: [[[None]]]})


@pytest.mark.parametrize("model", ["icaps_model", "defect_model", "labels_model", "first ONNX"])
def test_answers_follow_their_schemas(request, model):
    is_file = model == "first ONNX"
    client = client_of(
        FIXTURES / "format-2/edited.onnx" if is_file else request.getfixturevalue(model)
    )
    for route in ("/predict", "/explain"):
        assert_described(client, client.post(route, files=UPLOAD), 200)
        tiled = client.post(route, files=UPLOAD, data={"tile": "16x28"})
        validator_of(client, tiled).validate(tiled.raise_for_status().json())


def test_health_and_refusals_follow_theirs(scratch_model):
    client = client_of(scratch_model)
    assert_described(client, client.get("/health"), 200)
    assert_described(client, client.get("/health", headers={"Host": "other.example"}), 403)
    assert_described(client, client.post("/explain", files=UPLOAD, data={"agianst": "bar"}), 422)
    assert_described(client, client.post("/predict"), 422)


def test_the_page_lists_the_public_routes_and_their_fields(scratch_model):
    client = client_of(scratch_model)
    assert set(client.get("/openapi.json").json()["paths"]) == {"/predict", "/explain", "/health"}
    page = client.get("/docs").text
    assert all(text in page for text in ("GET /health", "Field against", "<code>area_mm2</code>"))
    assert "\\n" not in page.partition("<main")[2]
