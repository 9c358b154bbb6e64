import pytest

from streamnb.config import Field, load_config, parse_config
from streamnb.errors import UsageError


@pytest.fixture
def load(tmp_path):
    def load(text, environ=None, encoding="utf-8"):
        path = tmp_path / "streamnb.toml"
        path.write_text(text, encoding=encoding)
        return load_config(path, environ or {})

    return load


def test_no_config_means_one_text_field():
    assert load_config(None, {}).fields == {"text": Field("text")}


def test_a_dotted_field_may_be_quoted_or_not(load):
    quoted = load('[fields]\n"user.bio" = "text"\n"user.age" = { type = "number" }')
    assert load('[fields]\nuser.bio = "text"\nuser.age = { type = "number" }') == quoted
    assert list(quoted.fields) == ["user.bio", "user.age"]


def test_a_config_saved_on_windows_is_read(load):
    assert load('[model]\r\nfusion = "plain"\r\n', encoding="utf-8-sig").model.fusion == "plain"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("[modle]", ["`modle`", "`model`"]),
        ("[labels]\nwindow_second = 5", ["`labels.window_second`", "`window_seconds`"]),
        ('fusion = "plain"', ["`fusion`", "[model]"]),
        ('[model]\nfusion = "plane"', ["`model.fusion`", "`plain`"]),
        ('[fields]\nbody = "txt"', ["`fields.body.type`", "`text`"]),
        ('[fields]\nbody = { type = "text", alfa = 1 }', ["`fields.body.alfa`", "`alpha`"]),
        (
            '[fields]\nbody = { type = "text", models = ["bernouli"] }',
            ["`fields.body.models`", "`bernoulli`"],
        ),
        ('[fields]\nbody = { type = "text", alpha = 0 }', ["`fields.body.alpha`", "> 0"]),
        ("[fields]\nbody = { alpha = 1 }", ["`fields.body`", "`type`"]),
        ('[fields]\nbody = { typ = "text", alpha = 1 }', ["`fields.body.typ`", "did you mean `type`"]),
        ('[fields]\n"" = "text"', ["`fields` has an empty name"]),
        ("[fields]", ["`fields` is empty"]),
        ('[fields]\nlabel = "category"', ["`fields.label` is the label"]),
        ("[labels]\nwindow_seconds = nan", ["`labels.window_seconds`"]),
        ("[labels]\nassume_after_seconds = 5", ["needs `assume`"]),
        ('[labels]\nassume = "ham"\nassume_after_seconds = 1e6', ["over `window_seconds`"]),
        ('[model]\nclasses = ["a", "A "]', ["`model`", "twice"]),
        (
            '[model]\nclasses = ["ham"]\n[output]\nthresholds = { spam = 0.9 }',
            ["`output.thresholds`", "spam"],
        ),
        ("[output]\nthresholds = { spam = 95 }", ["`output.thresholds`", "<= 1"]),
        ('[limits]\nclasses = "many"', ["`limits.classes`", "int"]),
        ("[model", ["not valid TOML"]),
    ],
)
def test_a_mistake_is_refused_by_name(load, text, parts):
    with pytest.raises(UsageError) as refusal:
        load(text)
    assert [part for part in parts if part not in str(refusal.value)] == []


def test_an_option_of_none_is_unset_unless_it_is_misspelt():
    unset = {"type": "text", "alpha": None, "bin_width": None}
    assert parse_config({"fields": {"body": unset}}).fields == {"body": Field("text")}
    with pytest.raises(UsageError, match="did you mean `alpha`"):
        parse_config({"fields": {"body": {"type": "text", "alfa": None}}})


def test_a_field_named_by_a_number_is_named_by_its_digits():
    assert list(parse_config({"fields": {0: "number"}}).fields) == ["0"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.toml"):
        load_config(tmp_path / "absent.toml", {})


def test_variables_override_the_file(load):
    environ = {
        "STREAMNB_MODEL_FUSION": "tempered",
        "STREAMNB_MODEL_CLASSES": '["ham", "spam"]',
        "STREAMNB_LABELS_WINDOW_SECONDS": "60",
        "STREAMNB_LABELS_INLINE": "true",
        "STREAMNB_HTTP_TOKEN": "12345",
        "STREAMNB_INPUT_TIME": "null",
    }
    config = load('[model]\nfusion = "plain"', environ)
    assert (config.model.fusion, config.model.classes) == ("tempered", ("ham", "spam"))
    assert (config.labels.window_seconds, config.labels.inline) == (60, True)
    assert (config.http.token, config.input.time) == ("12345", "null")
    assert "12345" not in repr(config)
