"""The sensors that a config asks for, in the order in which fusion weighs them."""

from typing import Any

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.errors import UsageError
from streamnb.fields.category import CategoryField
from streamnb.fields.number import NumberField
from streamnb.fields.spec import Combination, Embedding, SensorSpec, WeightPrior, is_rereading, with_columns
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.fields.text import TextField

MAX_SENSORS = 2**16 - 2  # a sensor's number shares a 64-bit key with a token's hash
TENANT_SENSOR = "tenant"  # the name of a tenant's layer. It runs after fusion, and has no `SensorSpec`

# A few trees can make the forest's evidence very large, so it is clipped early, and their vote leads.
_FOREST_WEIGHT = WeightPrior(0.3, 0.1, 1.0)
_VOTE_WEIGHT = WeightPrior(2.0, 2.5)


def _forest(config: Config) -> list[SensorSpec]:
    """The forest, if at least two numbers or categories have their default sensors."""
    numbers, categories = (
        tuple(name for name, field in config.fields.items() if isinstance(field, kind) and not field.models)
        for kind in (NumberField, CategoryField)
    )
    if len(numbers) + len(categories) < 2:
        return []
    forest = SensorSpec("forest", "forest", Combination("", numbers, categories), meta_feature="vote")
    return [replace(forest, weight_prior=_FOREST_WEIGHT, meta_weight_prior=_VOTE_WEIGHT)]


def sensor_specs(config: Config) -> list[SensorSpec]:
    """Each sensor with its columns. Meta-features come after all the sensors, and only stacking has them.

    >>> [(sensor.kind, sensor.meta_column) for sensor in sensor_specs(Config())]
    [('multinomial', 5), ('bernoulli', 6), ('pairs', 7), ('characters', 8), ('residuals', -1)]
    """
    sensors = [sensor for name, field in config.fields.items() for sensor in field.sensors(name)]
    sensors += _forest(config)
    if len(sensors) > MAX_SENSORS:
        raise UsageError(f"config: `fields` asks for {len(sensors)} sensors, over the limit of {MAX_SENSORS}")
    if config.model.fusion != "tempered":
        # Plain fusion's answers are free of the order of learning. Residuals, the forest's scale and the
        # choice of outliers are not.
        sensors = [
            replace(sensor, meta_feature=None, holds_outliers=False)
            for sensor in sensors
            if not is_rereading(sensor.name)
        ]
    return with_columns(sensors)


def counted_options(config: Config, sensors: list[SensorSpec] | None = None) -> dict[str, dict[str, Any]]:
    """All sensors by name, with the settings that their counts depend on. The tenants' layer is the last."""
    options = {sensor.name: sensor.counted_options for sensor in sensors or sensor_specs(config)}
    return options | ({TENANT_SENSOR: {}} if config.input.tenant else {})


def embedded_fields(config: Config) -> dict[str, TextField]:
    return {name: each for name, each in config.fields.items() if isinstance(each, TextField) and each.embed}


def without_embeddings(config: Config) -> Config:
    plain = {name: field.without_embedding() for name, field in embedded_fields(config).items()}
    return replace(config, fields=config.fields | plain)


def without_tenants(config: Config) -> Config:
    return replace(config, input=replace(config.input, tenant=None))


def column_names(config: Config) -> list[str]:
    """The columns that the model reads: the fields, any tenant, and the vectors of the embedded fields."""
    tenant = [TENANT_COLUMN] if config.input.tenant else []
    return [*config.fields, *tenant, *(Embedding(name).column for name in embedded_fields(config))]
