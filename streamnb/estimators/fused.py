"""The daemon's whole model as a river classifier."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from msgspec import UNSET

from streamnb.config import Config, parse_config
from streamnb.config.writing import changed_settings, document_text
from streamnb.engine.codec.paths import descend
from streamnb.estimators.base import Classifier, Example, checked
from streamnb.estimators.learner import Learner, Row
from streamnb.estimators.saving import load_learner, save_learner
from streamnb.estimators.values import json_label, plain
from streamnb.fields import FieldType
from streamnb.fields.tenant import read_tenants
from streamnb.model.steps import STATUSES


class FusedClassifier(Classifier):
    """Every field's sensors, fused by Γ_opt. It takes event dictionaries and answers as the daemon would.

    Parameters
    ----------
    fields
        As `[fields]` in a config: each field's type, or a dictionary of its options. By default `text`.
    classes
        If given, they have a probability from the start, and other labels are refused.
    fusion
        "tempered" or "plain".
    half_life_examples
        Counts halve over this many examples. By default nothing is forgotten.
    recent_labels
        Where classes come in runs, let the latest labels move the prior a little.
        Turn it off if labels come late, or if learning ends before predicting begins.
    limits
        As `[limits]` in a config.
    tenant
        As `input.tenant`: the key that names an event's tenant. Each gets a layer over the shared model.

    Examples
    --------
    >>> model = FusedClassifier(fields={"text": "text", "user.age_days": "number"})
    >>> for _ in range(10):
    ...     model.learn_one({"text": "WIN cash now", "user": {"age_days": 1}}, "spam")
    ...     model.learn_one({"text": "see you at six", "user": {"age_days": "700"}}, "ham")
    >>> model.predict_one({"text": "win a prize", "user": {"age_days": 2}})
    'spam'
    """

    tenant: str | None = None  # for a pickle from before there were tenants

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        *,
        classes: Iterable[Any] | None = None,
        fusion: str = "tempered",
        half_life_examples: int | None = None,
        recent_labels: bool = True,
        limits: Mapping[str, int] | None = None,
        tenant: str | None = None,
    ) -> None:
        if isinstance(classes, str):
            raise ValueError(f"`classes` must be a list of labels, not the string {classes!r}")
        self.fields, self.classes, self.limits = fields, None if classes is None else list(classes), limits
        self.fusion, self.half_life_examples, self.recent_labels = fusion, half_life_examples, recent_labels
        self.tenant = tenant
        model = {
            "classes": [json_label(label) for label in self.classes or ()],
            "fusion": fusion,
            "half_life_examples": plain(half_life_examples),
            "recent_labels": recent_labels,
        }
        document = {"input": {"tenant": tenant}, "model": model, "limits": limits or {}}
        document |= {} if fields is None else {"fields": fields}
        self._learner = Learner(parse_config(document), self.classes or (), by_name=True)

    @property
    def config(self) -> Config:
        return self._learner.config

    def config_text(self) -> str:
        """The config, as TOML, under which a daemon gives this model's probabilities."""
        return document_text(changed_settings(self.config))

    def save(self, path: str | PathLike[str], config: str | PathLike[str] | None = None) -> None:
        """Write the file that `streamnb model import` reads, and `config_text()` to the path `config`."""
        if config is not None and Path(config).resolve() == Path(path).resolve():
            raise ValueError("the model and its config need a file each")
        for each in (path, config):  # so that a model is not replaced without its config
            if each is not None and not (folder := Path(each).parent).is_dir():
                raise FileNotFoundError(f"cannot write {each}: there is no folder {folder}")
        save_learner(self._learner, Path(path))
        if config is not None:
            Path(config).write_text(self.config_text(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str], labels: Iterable[Hashable] = ()) -> Self:
        """Read the file of `save` or of `streamnb model export`, which holds its config too.

        A daemon knows its classes as strings. `labels`, such as `[0, 1]`, are used for those that they spell.
        """
        loaded = cls.__new__(cls)
        loaded._learner = learner = load_learner(Path(path), labels)
        settings, model = changed_settings(learner.config), learner.config.model
        loaded.fields, loaded.limits = settings["fields"], settings.get("limits")
        loaded.classes = list(model.classes) or None
        loaded.fusion, loaded.half_life_examples = model.fusion, model.half_life_examples
        loaded.recent_labels, loaded.tenant = model.recent_labels, learner.config.input.tenant
        return loaded

    def explain_one(self, x: Example) -> dict[str, Any]:
        """As `explain = "tokens"` publishes it: Γ_opt of `sensors` and `prior` is `probabilities`."""
        with self._learner.lock:
            model = self._learner.model
            scores = self._learner.score(self._checked_rows([x]), explain=True)
            assert scores.fused is not None and scores.tokens is not None and scores.reasons is not None
            opinions = map(self._by_label, scores.fused.sensors[0].tolist())
            labels: dict[str, Hashable] = dict(zip(model.classes, self._learner.labels, strict=True))
            return {
                "probabilities": self._by_label(scores.probabilities[0].tolist()),
                "status": STATUSES[scores.statuses[0]],
                "prior": self._by_label(scores.fused.prior[0].tolist()),
                "sensors": {
                    name: said for name, said in zip(model.sensor_names, opinions, strict=True) if said
                },
                "tokens": [word | {"favours": labels[word["favours"]]} for word in scores.tokens[0]],
                "reasons": [each | {"favours": labels[each["favours"]]} for each in scores.reasons[0]],
            }

    def _rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        return self._learner.with_vectors([self._row(event) for event in examples])

    def _row(self, event: Example) -> Row:
        fields, classes = self._learner.config.fields, self._learner.config.model.class_names
        if event and not any(path in event or path.partition(".")[0] in event for path in fields):
            warnings.warn(f"an event has none of the fields {list(fields)}", stacklevel=2)
        aliases = self.config.labels.classes_by_alias  # only a daemon's model has any
        row = [
            checked(path, field, _as_sent(field, _reach(event, path), aliases), classes)
            for path, field in fields.items()
        ]
        if key := self.config.input.tenant:
            tenants, errors = read_tenants(key, [_reach(event, key)])
            if errors:
                raise errors[0]
            row += tenants
        return row


def _reach(event: Example, path: str) -> Any:
    """The value at a dotted path. A key spelt with the dots counts too, and comes first."""
    if path in event:
        return plain(event[path])
    value: Any = event
    for key in path.split("."):
        value = plain(descend(value, [key], path))
    return None if value is UNSET else value


def _as_sent(field: FieldType, value: Any, aliases: Mapping[str, str]) -> Any:
    """A value less any missing counts, scores or tokens in it, and with its classes' aliases resolved."""
    if type(value) is dict:
        value = {key: kept for key, each in value.items() if (kept := plain(each)) is not None}
    elif type(value) is list and field.type == "tokens":
        value = [kept for each in value if (kept := plain(each)) is not None]
    return field.with_aliases([value], aliases)[0] if aliases else value
