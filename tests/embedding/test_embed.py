import json
import pickle
from pathlib import Path

import pytest

from streamnb import FusedClassifier
from streamnb.config import parse_config
from streamnb.embedding import SentenceModel
from streamnb.errors import EmbeddingError, UsageError
from streamnb.model.model import Model
from streamnb.transport import local
from tests.analysis.support import command, json_of, without, write_rows
from tests.embedding import tiny
from tests.embedding.tiny import embedding, reviews
from tests.engine.harness import LABELS, Harness, label
from tests.state.running import run, stored_model
from tests.support import batch_of


def test_a_word_that_was_never_learned_is_understood(folder):
    harness = Harness({"fields": embedding(folder)})
    harness.send(*reviews(40), {"text": "dreadful"}, {"text": "superb"}, {"text": " "})
    dreadful, superb, blank = harness.predictions[-3:]
    assert min(dreadful["probabilities"]["neg"], superb["probabilities"]["pos"]) > 0.8
    assert blank["status"] == "no_evidence"
    assert (
        json.loads(harness.engine.predict(b'{"text": "dreadful"}'))["probability"] == dreadful["probability"]
    )


def test_labels_and_other_replicas_use_the_stored_vector(folder, embedded):
    rows, config = reviews(20), {"fields": embedding(folder)}
    harness, other = Harness(config, track_changes=True, separate_labels=True), Harness(config)
    harness.send(*without(rows, "label"))
    harness.send(*rows, label("e0", "neg"), label("e0", "pos"), label("e19", None), origin=LABELS)
    other.engine.embeddings.load()
    other.engine.replay_updates(harness.engine.take_updates())
    assert embedded == [row["text"] for row in rows]
    clean = Harness(config)
    clean.send(*rows[:-1])
    assert harness.digest == other.digest == clean.digest


def test_a_label_that_stands_in_for_its_event_is_embedded(folder):
    harness, clean = (Harness({"fields": embedding(folder)}, separate_labels=each) for each in (True, False))
    harness.send(*reviews(10), origin=LABELS)
    clean.send(*reviews(10))
    assert harness.digest == clean.digest


def test_a_run_split_in_two_is_one_run_and_embeds_nothing_again(tmp_path, folder, embedded):
    config, rows = parse_config({"fields": embedding(folder)}), reviews(30)
    first, second = without(rows, "label"), without(rows, "text") + reviews(10, start=30)
    split = run(tmp_path, first, config) + run(tmp_path, second, config)
    assert len(embedded) == 40
    assert split == run(tmp_path, first + second, config, state=None)


def test_a_batch_stops_when_its_time_is_spent_and_the_rest_comes_next(tmp_path, folder, monkeypatch):
    config, batch = parse_config({"fields": embedding(folder)}), batch_of(reviews(30, start=100))
    batch.embedding_seconds = 1e-9
    assert Harness({"fields": embedding(folder)}).process(batch).rows_left == 29
    monkeypatch.setattr(local, "EMBEDDING_SECONDS", 1e-9)
    in_pieces = run(tmp_path, reviews(30), config, state=None)
    monkeypatch.undo()
    assert len(in_pieces) == 30
    assert in_pieces == run(tmp_path, reviews(30), config, state=None)


def test_embed_can_be_added_to_a_trained_model_and_no_vector_passes_for_another_models(tmp_path, folder):
    rows = reviews(20)
    run(tmp_path, rows[:10] + without(rows[10:], "label"), parse_config({"fields": embedding(folder)}))
    run(tmp_path, [{"text": "good"}], parse_config({}))
    other = parse_config({"fields": embedding(tiny.build(tmp_path / "other", seed=1))})
    run(tmp_path, [*without(rows[10:], "text"), label("e0", None), *reviews(4, start=20)], other)
    model = stored_model(tmp_path / "state")
    assert (model.learned, model.dump().arrays["vectors.0.lengths"].sum()) == (23, 4)


def test_a_changed_folder_or_another_model_is_refused(tmp_path, folder):
    config = parse_config({"fields": embedding(folder)})
    run(tmp_path, reviews(4), config)
    state = stored_model(tmp_path / "state").dump()
    with pytest.raises(UsageError, match=r'`fields.text.embed` was ".*tiny" when .* "maker/other" now'):
        Model.load(parse_config({"fields": embedding("maker/other")}), state)
    tiny.build(Path(folder), seed=1)
    with pytest.raises(
        UsageError, match=r'`fields.text.embed` was ".*tiny@\w{40}" when .* ".*tiny@\w{40}" now'
    ):
        run(tmp_path, reviews(4), config)


def test_a_text_that_the_model_fails_on_is_read_by_its_words(folder, caplog):
    harness = Harness({"fields": embedding(folder)})
    outcome = harness.send(*reviews(20), {"text": "good poison", "label": "pos"})
    assert (harness.dead_letters, harness.predictions[-1]["prediction"]) == ([], "pos")
    assert outcome.tally.embedded == {"ok": 20, "failed": 1}
    assert "failed on a text" in caplog.text


def test_a_broken_model_ends_the_run_and_blames_no_record(tmp_path, folder, monkeypatch):
    config = parse_config({"fields": embedding(folder)})
    run(tmp_path, reviews(4), config)
    monkeypatch.setattr(SentenceModel, "_run", lambda *_: 1 / 0)
    with pytest.raises(EmbeddingError, match="has failed: division by zero"):
        run(tmp_path, reviews(4, start=4), config)
    assert stored_model(tmp_path / "state").learned == 4


def test_markup_is_not_embedded_under_strip_html(folder, embedded):
    Harness({"fields": embedding(folder, strip_html=True)}).send({"text": "<b>good</b>"})
    assert [text.strip() for text in embedded] == ["good"]


def test_the_classifier_embeds_explains_unlearns_and_pickles(folder):
    model = FusedClassifier(embedding(folder))
    for row in reviews(30):
        model.learn_one(row, row["label"])
    before = model.explain_one({"text": "dreadful"})
    assert before["sensors"]["text.embedding"]["neg"] > 0.8
    assert pickle.loads(pickle.dumps(model)).explain_one({"text": "dreadful"}) == before
    model.learn_one({"text": "dreadful"}, "pos")
    model.unlearn_one({"text": "dreadful"}, "pos")
    assert model._learner.model.vectors.learned_lengths("text\0embedding").sum() == 30


def test_evaluate_shows_what_it_adds_and_costs_and_audit_runs(tmp_path, folder, monkeypatch):
    (tmp_path / "config.toml").write_text(f"[fields]\ntext = {{ type = 'text', embed = '{folder}' }}")
    rows, runs, network = write_rows(tmp_path / "rows.jsonl", reviews(130)), [], SentenceModel._run
    monkeypatch.setattr(SentenceModel, "_run", lambda *given: runs.append(1) or network(*given))
    arguments = (rows, "--config", tmp_path / "config.toml")
    report = json_of("evaluate", *arguments, "--compare")["embedding"]
    assert report["without"]["log_loss"] == json_of("evaluate", rows)["log_loss"]
    assert (report["bytes_per_event"], report["seconds_per_event"] > 0) == (2 * tiny.LENGTH, True)
    assert "`embed` takes accuracy from" in command("evaluate", *arguments)
    assert len(runs) == 1 + 130  # with the test at loading
    assert "text.embedding" in json_of("audit", *arguments)["sensors"]
    assert len(runs) == 2 * (1 + 130)
