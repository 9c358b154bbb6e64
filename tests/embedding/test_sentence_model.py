from pathlib import Path

import numpy as np
import pytest

from streamnb.config import parse_config
from streamnb.embedding import ModelLibrary
from streamnb.engine import warm_up
from streamnb.errors import EmbeddingError, UsageError
from tests.embedding import tiny
from tests.support import real_sentence_model

TOKENS = tiny.table()[[1, 2, 8, 5]]  # of "good film bad"
POOLING = "1_Pooling/config.json"
DENSE = {"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}


def opened(name, file=None):
    library = ModelLibrary(kept_texts=0)
    return library.open(library.find(name, file))


def direction(model, text):
    return np.frombuffer(model.embed(text), "<i2") / 32767


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, TOKENS.mean(axis=0)),
        ({"files": {POOLING: {"pooling_mode_cls_token": True}}}, TOKENS[0]),
        ({"files": {POOLING: {"pooling_mode": "lasttoken"}}}, TOKENS[-1]),
        ({"files": {POOLING: {"pooling_mode_weightedmean_tokens": True}}}, np.arange(1, 5) @ TOKENS),
        (
            {"files": {POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}}},
            np.append(TOKENS.max(axis=0), TOKENS.mean(axis=0)),
        ),
        ({"files": {"sentence_bert_config.json": {"max_seq_length": 3}}}, TOKENS[:3].mean(axis=0)),
        ({"files": {"config.json": {"max_position_embeddings": 2}}}, TOKENS[:2].mean(axis=0)),
        (
            {
                "files": {
                    "config_sentence_transformers.json": {
                        "prompts": {"p": "bad "},
                        "default_prompt_name": "p",
                    }
                }
            },
            TOKENS.sum(axis=0) + TOKENS[-1],
        ),
        ({"files": DENSE, "pooled": True, "network": "anything.onnx"}, TOKENS.min(axis=0)),
    ],
)
def test_the_models_own_pooling_and_length_are_honoured(tmp_path, options, wanted):
    found = direction(opened(tiny.build(tmp_path, **options)), "good film bad")
    assert found == pytest.approx(wanted / np.linalg.norm(wanted), abs=1e-4)


def test_a_huge_text_and_half_an_emoji_are_embedded(folder):
    model = opened(folder)
    assert model.embed("good " * 200_000) == model.embed("good " * 600)
    assert model.embed("good \ud83d") == model.embed("good ?")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (DENSE, "ends in a Dense module"),
        ({POOLING: {"pooling_mode": "median"}}, "pooling 'median'"),
        ({"tokenizer.json": "nonsense"}, "cannot use the sentence model"),
    ],
)
def test_a_model_that_cannot_be_used_as_it_was_meant_is_refused(tmp_path, files, message):
    with pytest.raises(EmbeddingError, match=message):
        opened(tiny.build(tmp_path, files=files))


def test_a_folder_that_lacks_something_is_named(tmp_path, folder):
    with pytest.raises(UsageError, match="there is no such folder"):
        opened(str(tmp_path / "absent"))
    with pytest.raises(UsageError, match=r"set `embed_file` to one of .*onnx/model.onnx"):
        opened(folder, "other.onnx")
    Path(folder, "onnx/model.onnx").write_bytes(b"half a download")
    with pytest.raises(EmbeddingError, match="cannot use the sentence model"):
        opened(folder)
    Path(folder, "onnx/model.onnx").unlink()
    with pytest.raises(UsageError, match=r"has no \.onnx file"):
        opened(folder)


def test_the_8_bit_file_is_taken_unless_another_is_named(tmp_path, folder):
    tiny.build(Path(folder), seed=1, network="onnx/model_quantized.onnx")
    assert opened(folder).files.network == "onnx/model_quantized.onnx"
    assert opened(folder, "onnx/model.onnx").embed("good") != opened(folder).embed("good")


def test_without_the_extra_the_message_says_how_to_install_it(folder, monkeypatch):
    monkeypatch.setattr("streamnb.embedding.library.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[embed\]"'):
        warm_up(parse_config({"fields": tiny.embedding(folder)}))


def test_the_documented_model_knows_that_dreadful_is_like_awful():
    model = opened(real_sentence_model())
    awful, dreadful, delightful = (
        direction(model, f"It was {word}.") for word in ("awful", "dreadful", "delightful")
    )
    assert (model.length, model.files.network) == (384, "onnx/model_quantized.onnx")
    assert awful @ dreadful > awful @ delightful + 0.1
