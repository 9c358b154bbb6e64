"""The tables of the config file, their defaults, and the checks that span tables."""

from copy import copy
from typing import Literal

from msgspec import field
from msgspec.structs import force_setattr, replace

from streamnb.class_names import Label, by_class, class_key, key_among, label_text
from streamnb.config.kafka import KafkaSettings
from streamnb.config.keys import VALUE, envelope_keys
from streamnb.config.registry import RegistrySettings
from streamnb.fields import FieldType
from streamnb.fields.text import TextField
from streamnb.section import Count, Name, Positive, Probability, Section
from streamnb.times import TimeUnit

DEFAULT_ASSUME_AFTER_SECONDS = 3600.0
ROUTED_STATUSES = ("ok", "unsure", "no_evidence", "warming_up")


class InputSettings(Section, frozen=True):
    """`[input]`: the keys of a message that are not fields."""

    id: Name = "id"
    label: Name = "label"
    time: Name | None = None
    time_unit: TimeUnit = "seconds"
    screen: bool = False  # each batch is first tried on a scratch engine
    tenant: Name | None = None


class ModelSettings(Section, frozen=True):
    """`[model]`: the classes, fusion and forgetting."""

    classes: tuple[Label, ...] = ()
    fusion: Literal["tempered", "plain"] = "tempered"
    half_life_examples: Count | None = None
    recent_labels: bool = True

    @property
    def class_names(self) -> list[str]:
        return [label_text(label) for label in self.classes]

    def __post_init__(self) -> None:
        keys = {class_key(label) for label in self.classes}
        if "" in keys:
            raise ValueError("`classes` has an empty name")
        if len(keys) < len(self.classes):
            raise ValueError("`classes` names a class twice (case and surrounding spaces do not count)")


class LabelSettings(Section, frozen=True):
    """`[labels]`: the shape of feedback, how long an event waits for it, and what silence means."""

    window_seconds: Positive = 86400.0
    assume: Label | None = None
    assume_after_seconds: Positive | None = None
    inline: bool = False
    with_fields: bool = True
    assume_predicted: bool = False
    id: Name | None = None
    label: Name | None = None
    time: Name | None = None
    aliases: dict[str, Label] = field(default_factory=dict)

    @property
    def classes_by_alias(self) -> dict[str, str]:
        """The class that each alias stands for, by the alias's `class_key`."""
        return {class_key(alias): label_text(name) for alias, name in self.aliases.items()}

    @property
    def assumes(self) -> bool:
        return self.assume_predicted or self.assume is not None

    @property
    def assume_delay_seconds(self) -> float:
        return self.assume_after_seconds or min(DEFAULT_ASSUME_AFTER_SECONDS, self.window_seconds)

    def __post_init__(self) -> None:
        if not self.assumes and self.assume_after_seconds is not None:
            raise ValueError(
                "`assume_after_seconds` needs `assume`, the class to assume, or `assume_predicted`"
            )
        if self.assume is not None and not label_text(self.assume):
            raise ValueError("`assume` is empty")
        if self.assume_delay_seconds > self.window_seconds:
            raise ValueError("`assume_after_seconds` is over `window_seconds`, when the event is forgotten")
        self._check_aliases()

    def _check_aliases(self) -> None:
        classes = self.classes_by_alias
        for alias, name in self.aliases.items():
            key = class_key(name)
            if not (key and class_key(alias)):
                raise ValueError("`aliases` has an empty name")
            if class_key(classes[class_key(alias)]) != key:
                raise ValueError(f"`aliases` has {alias!r} twice (case and surrounding spaces do not count)")
            if class_key(classes.get(key, name)) != key:
                raise ValueError(f"`aliases` maps {alias!r} to {name!r}, which is itself an alias")


class OutputSettings(Section, frozen=True):
    """`[output]`: what a prediction holds, and where copies of it go."""

    explain: Literal["none", "sensors", "tokens"] = "none"
    thresholds: dict[str, Probability] = field(default_factory=dict)
    copy: tuple[Name, ...] = ()
    routes: dict[str, dict[Name, Name]] = field(default_factory=dict)  # addresses, by class and by status
    format: Literal["json", "avro"] = "json"

    @property
    def routes_by_name(self) -> dict[str, str]:
        return {f"{kind}.{name}": to for kind, routes in self.routes.items() for name, to in routes.items()}

    @property
    def writes_of_an_event(self) -> int:
        """The most times that a batch writes an event's bytes: remembered, copied, and on each route."""
        by_class, by_status = self.routes.get("class", {}), self.routes.get("status", {})
        routes = 2 if by_class and "ok" in by_status else int(bool(by_class or by_status))
        return 1 + bool(self.copy) + routes

    def __post_init__(self) -> None:
        for kind in self.routes.keys() - {"class", "status"}:
            raise ValueError(f"`routes` has {kind!r}; a route is class.NAME or status.NAME")
        for status in self.routes.get("status", {}).keys() - set(ROUTED_STATUSES):
            raise ValueError(f"`routes` names the status {status!r}, not one of {list(ROUTED_STATUSES)}")
        if len(set(map(class_key, self.routes.get("class", ())))) < len(self.routes.get("class", ())):
            raise ValueError("`routes` names a class twice (case and surrounding spaces do not count)")


class Limits(Section, frozen=True):
    """`[limits]`: the bounds on memory, on disk and on a message."""

    message_bytes: Count = 2**20
    vocabulary: Count = 1_000_000
    classes: Count = 100
    remembered_bytes: Count = 256 * 2**20
    model_bytes: Count = 320 * 2**20
    remembered_disk_bytes: Count = 20 * 2**30
    tenants: Count = 1_000_000


class SnapshotSettings(Section, frozen=True):
    """`[snapshots]`: how often the model is stored, and for how long."""

    every_seconds: Positive = 300.0
    keep_seconds: Positive = 7 * 86400.0


class HttpSettings(Section, frozen=True):
    """`[http]`: the bearer token, and whether `run` shows events and takes labels."""

    token: Name | None = None
    token_file: Name | None = None
    review: bool = False

    def __repr__(self) -> str:
        return "HttpSettings(...)"  # the token is a secret


class Config(Section, frozen=True):
    """The whole config file, with an attribute for each table."""

    input: InputSettings = field(default_factory=InputSettings)
    fields: dict[Name, FieldType] = field(default_factory=lambda: {"text": TextField()})
    model: ModelSettings = field(default_factory=ModelSettings)
    labels: LabelSettings = field(default_factory=LabelSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    limits: Limits = field(default_factory=Limits)
    snapshots: SnapshotSettings = field(default_factory=SnapshotSettings)
    http: HttpSettings = field(default_factory=HttpSettings)
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    registry: RegistrySettings = field(default_factory=RegistrySettings)

    @property
    def label_keys(self) -> InputSettings:
        """Where feedback keeps its id, its label and its time."""
        own = {name: getattr(self.labels, name) for name in ("id", "label", "time")}
        return replace(self.input, **{name: key for name, key in own.items() if key})

    def with_review(self) -> "Config":
        """The config with `http.review` on, as it always is under `serve`."""
        return replace(self, http=replace(self.http, review=True))

    def for_labels(self) -> "Config":
        """The config by which feedback is read: its keys as `input`, and the fields named otherwise."""
        config, keys = copy(self), self.label_keys
        own = [keys.id, keys.label, *envelope_keys(self.labels.label or "")]
        fields = {name: each for name, each in self.fields.items() if name not in own}
        force_setattr(config, "input", keys)
        force_setattr(config, "fields", fields)  # past the checks, since none may be left
        return config

    def __post_init__(self) -> None:
        if not self.fields:
            raise ValueError('`fields` is empty: name at least one, such as text = "text"')
        if self.input.label in self.fields:
            raise ValueError(f"`fields.{self.input.label}` is the label, so it cannot be a field too")
        if self.input.id in self.fields:
            raise ValueError(f"`fields.{self.input.id}` is the id, so it cannot be a field too")
        if self.input.id == self.input.label:
            raise ValueError("`input.id` and `input.label` name the same key")
        if self.input.tenant in (self.input.id, self.input.label):
            raise ValueError("`input.tenant` names the key of the id or of the label")
        if self.label_keys.id == self.label_keys.label:
            raise ValueError("`labels.id` and `labels.label` name the same key")
        if self.labels.time and not self.input.time:
            raise ValueError("`labels.time` needs `input.time`, or events and labels would be on two clocks")
        if len(self.model.classes) > self.limits.classes:
            raise ValueError(f"`model.classes` has more than `limits.classes` ({self.limits.classes})")
        self._check_class_names()
        self._check_mail()

    def class_named(self, label: str) -> str:
        """The class that a label is an alias of, or else the label."""
        name = by_class(self.labels.aliases, label, self.model.class_names)
        return label if name is None else label_text(name)

    def _check_mail(self) -> None:
        if VALUE in self.fields and self.fields[VALUE].type != "email":
            raise ValueError('`fields."$"` is a record\'s whole value, which only the type email reads')
        for name, settings in self.fields.items():
            for part in settings.parts(name):
                if part != name and part in self.fields:
                    raise ValueError(
                        f"`fields.{part}` is a part that `fields.{name}` has by itself: leave it out"
                    )

    def _check_class_names(self) -> None:
        declared, aliases = {class_key(label) for label in self.model.classes}, self.labels.classes_by_alias
        mentions: list[tuple[str, Label]] = [("output.thresholds", name) for name in self.output.thresholds]
        for name, settings in self.fields.items():
            for option, labels in settings.named_classes().items():
                mentions += [(f"fields.{name}.{option}", label) for label in labels]
        if self.labels.assume is not None:
            mentions.append(("labels.assume", self.labels.assume))
        mentions += [("labels.aliases", name) for name in self.labels.aliases.values()]
        mentions += [("output.routes", name) for name in self.output.routes.get("class", ())]
        for key, label in mentions:
            if class_key(meant := aliases.get(class_key(label), label)) != class_key(label):
                raise ValueError(f"`{key}` names the alias {label!r}; its class is {meant!r}")
            if declared and key_among(label, self.model.class_names) not in declared:
                raise ValueError(f"`{key}` names {label!r}, not one of the classes {self.model.class_names}")
