"""Other servers' own clients, against a real server with an API key."""

import base64
import io
from urllib.error import HTTPError

import deepl
import numpy as np
import pytest
from libretranslatepy import LibreTranslateAPI
from PIL import Image
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

KEY = {"Authorization": "Bearer sesame"}
TEXTS = ["The house is small.", "Where is my café?"]
GERMAN = "Ich habe heute leider keine Zeit für dich."


@pytest.fixture
def own(keyed_server):
    return lambda path, **body: keyed_server.client.post(
        f"/v1/{path}", json=body, headers=KEY
    ).json()


@pytest.fixture
def expected(own):
    reply = own("translate", text=TEXTS, source="en", target="de")
    return [each["text"] for each in reply["translations"]]


def test_libretranslate(keyed_server, expected):
    client = LibreTranslateAPI(keyed_server.url, "sesame")
    assert client.translate(TEXTS[1], "en", "de") == expected[1]
    assert client.detect(GERMAN)[0]["language"] == "de"
    assert {"code": "en", "name": "English", "targets": ["de"]} in client.languages()
    for key, target, status in (("wrong", "de", 403), (None, "de", 400), ("sesame", "ja", 400)):
        with pytest.raises(HTTPError) as refusal:
            LibreTranslateAPI(keyed_server.url, key).translate("Hello", "en", target)
        assert refusal.value.code == status


def test_libretranslate_takes_every_encoding_and_lists(keyed_server, expected):
    post = keyed_server.client.post
    fields = {"q": TEXTS[1], "source": "en", "target": "de", "api_key": "sesame"}
    multipart = {name: (None, value) for name, value in fields.items()}
    for way in ({"json": fields}, {"data": fields}, {"params": fields}, {"files": multipart}):
        assert post("/translate", **way).json() == {"translatedText": expected[1]}
    more = {"q": [TEXTS[0], GERMAN], "source": "auto", "alternatives": 2}
    reply = post("/translate", json=fields | more).json()
    assert reply["translatedText"] == [expected[0], GERMAN]
    assert [each["language"] for each in reply["detectedLanguage"]] == ["en", "de"]
    assert reply["detectedLanguage"][1]["confidence"] > 90
    assert expected[0] not in reply["alternatives"][0] and reply["alternatives"][1] == []
    refusal = post("/translate", json=fields | {"q": ""})
    assert (refusal.status_code, refusal.json()) == (400, {"error": "q: should not be empty"})


def test_deepl(keyed_server, expected):
    client = deepl.DeepLClient("sesame", server_url=keyed_server.url)
    before = client.get_usage().character.count
    results = client.translate_text(TEXTS, source_lang="EN", target_lang="DE")
    assert [each.text for each in results] == expected
    assert client.get_usage().character.count - before == sum(map(len, TEXTS))
    assert not client.get_usage().any_character_limit_reached
    result = client.translate_text(GERMAN, target_lang="EN-US")
    assert result.detected_source_lang == "DE" and "today" in result.text
    assert [each.code for each in client.get_source_languages()] == ["DE", "EN"]
    assert [each.code for each in client.get_target_languages()] == ["DE", "EN-GB", "EN-US"]
    tagged = {"source_lang": "EN", "target_lang": "DE", "tag_handling": "xml", "ignore_tags": ["x"]}
    text = client.translate_text("<p>I like this.</p><x>The red house</x>", **tagged).text
    assert text.startswith("<p>Ich") or text.startswith("<p>Das")
    assert text.endswith("</p><x>The red house</x>")


def test_deepl_errors_and_old_forms(keyed_server, expected):
    with pytest.raises(deepl.AuthorizationException):
        deepl.DeepLClient("wrong", server_url=keyed_server.url).get_usage()
    client = deepl.DeepLClient("sesame", server_url=keyed_server.url)
    with pytest.raises(deepl.DeepLException, match="no model translates en to ja"):
        client.translate_text("Hello", source_lang="EN", target_lang="JA")
    with pytest.raises(deepl.DeepLException, match="formality"):
        client.translate_text("Hello", source_lang="EN", target_lang="DE", formality="more")
    form = {"text": TEXTS, "source_lang": "EN", "target_lang": "DE", "auth_key": "sesame"}
    reply = keyed_server.client.post("/v2/translate", data=form).json()
    assert [each["text"] for each in reply["translations"]] == expected


@pytest.fixture
def client(keyed_server):
    with triton.InferenceServerClient(keyed_server.url.removeprefix("http://")) as client:
        yield client


def infer(client, model, output, binary=True, compression=None, **tensors):
    inputs = [
        triton.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x, binary
        )
        for name, x in tensors.items()
    ]
    result = client.infer(
        model,
        inputs,
        outputs=[triton.InferRequestedOutput(output, binary)],
        request_id="7",
        headers=dict(KEY),  # it adds its own
        request_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "7"
    return result.as_numpy(output)


def strings(*texts):
    return np.array(texts, object)


def test_triton_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("cora", "1", KEY) and not client.is_model_ready("none", "", KEY)
    assert "binary_tensor_data" in client.get_server_metadata(KEY)["extensions"]
    inputs = client.get_model_metadata("cora", headers=KEY)["inputs"]
    assert [(x["name"], x["shape"]) for x in inputs] == [("x", [-1, 1433]), ("edge_index", [2, -1])]
    with pytest.raises(InferenceServerException, match="API key"):
        client.get_server_metadata()


@pytest.mark.parametrize(
    "way", [{}, {"binary": False}, {"compression": "gzip"}, {"compression": "deflate"}]
)
def test_triton_tensors_give_the_json_routes_answers(client, own, expected, way):
    generator = np.random.default_rng(0)
    for model, route, width in (("cora", "nodes", 1433), ("mutag", "classify", 7)):
        x = np.eye(width, dtype=np.float32)[generator.integers(width, size=9)]
        edges = generator.integers(9, size=(2, 14))
        graph = {"x": x.tolist(), "edge_index": edges.tolist()}
        body = {"graph": graph} if route == "nodes" else {"graphs": [graph]}
        rows = own(f"graphs/{route}", model=model, **body)["predictions"]
        found = infer(client, model, "probabilities", x=x, edge_index=edges, **way)
        np.testing.assert_allclose(found, [[*x["probabilities"].values()] for x in rows], atol=1e-6)
    languages = {"source": strings("en"), "target": strings("de")}
    found = infer(client, "everyday-en-de", "translation", text=strings(*TEXTS), **languages, **way)
    assert [each.decode() if isinstance(each, bytes) else each for each in found] == expected
    png = own("images/sample", model="fashion-gan", seed=7, label=8)["images"][0]["png"]
    for label in (strings("Bag"), np.array([8])):
        found = infer(client, "fashion-gan", "image", seed=np.array([7, 8]), label=label, **way)
        image = np.array(Image.open(io.BytesIO(base64.b64decode(png))), int)
        assert found.shape == (2, 28, 28, 1) and np.abs(found[0, ..., 0] - image).max() <= 1


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"edge_index": np.array([[0], [-1]])}, "edge 0 names node -1"),
        ({"edge_index": np.array([[0.0], [1.0]])}, "should be a node's index"),
        ({"x": np.array([[0] * 7, [np.nan] * 7], np.float32)}, "row 1, column 0"),
        ({"x": np.zeros((2, 3), np.float32)}, "the model takes 7"),
        ({"y": np.zeros(1, np.float32)}, "not y"),
    ],
)
def test_triton_errors_name_their_cause(client, tensors, cause):
    sound = {"x": np.eye(7, dtype=np.float32), "edge_index": np.array([[0], [1]])}
    with pytest.raises(InferenceServerException, match=cause):
        infer(client, "mutag", "probabilities", **sound | tensors)
