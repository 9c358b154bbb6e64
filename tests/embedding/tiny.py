"""A tiny sentence model: a table of word vectors, in which "awful" is like "dreadful"."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

GOOD, BAD = ["good", "great", "superb"], ["bad", "awful", "dreadful"]
WORDS = ["[UNK]", "[CLS]", *GOOD, *BAD, "film", "meal", "poison"]
LENGTH = 6


def table(seed=0):
    """The network has no row for "poison", and so fails on it."""
    rows = np.random.default_rng(seed).normal(0, 0.2, (len(WORDS) - 1, LENGTH))
    rows[2:5, 0] += 1
    rows[5:8, 0] -= 1
    return rows.astype(np.float32)


def build(folder, seed=0, network="onnx/model.onnx", files=None, pooled=False):
    """Write the model, with any further files of settings, and return the folder's name."""
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    outputs = ["last_hidden_state"]
    if pooled:
        nodes.append(helper.make_node("ReduceMin", outputs, ["sentence_embedding"], axes=[1], keepdims=0))
        outputs = [*outputs, "sentence_embedding"]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(table(seed), "table")],
    )
    for name, content in {"tokenizer.json": _tokenizer(), network: None, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), folder / network
    )
    return str(folder)


def _tokenizer():
    start, text = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
        },
        "model": {
            "type": "WordLevel",
            "vocab": {word: n for n, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }


def reviews(count, start=0):
    """Labelled texts that never use "superb" or "dreadful". Each is different, and has an id."""
    return [
        {
            "id": f"e{number}",
            "text": f"{(GOOD, BAD)[number % 2][number // 2 % 2]} {WORDS[8 + number // 4 % 2]} n{number}",
            "label": ("pos", "neg")[number % 2],
        }
        for number in range(start, start + count)
    ]


def embedding(name, **options):
    """The table `[fields]`."""
    return {"text": {"type": "text", "embed": name, **options}}
