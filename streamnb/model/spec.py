"""The sensors that a config asks for, in the order in which fusion weighs them."""

from itertools import count

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.errors import UsageError
from streamnb.fields.spec import Embedding, SensorSpec
from streamnb.fields.text import TextField

MAX_SENSORS = 2**16 - 2  # a sensor's number shares a 64-bit key with a token's hash


def sensor_specs(config: Config) -> list[SensorSpec]:
    """Each sensor with its columns. Meta-features come after all the sensors, and only stacking has them.

    >>> [(sensor.name, sensor.column, sensor.meta_column) for sensor in sensor_specs(Config())]
    [('text.multinomial', 0, 4), ('text.bernoulli', 1, 5), ('text.pairs', 2, 6), ('text.characters', 3, 7)]
    """
    sensors = [sensor for name, field in config.fields.items() for sensor in field.sensors(name)]
    if len(sensors) > MAX_SENSORS:
        raise UsageError(f"config: `fields` asks for {len(sensors)} sensors, over the limit of {MAX_SENSORS}")
    if config.model.fusion != "tempered":
        # Plain fusion's answers are free of the order of learning, and the choice of outliers is not.
        sensors = [replace(sensor, meta_feature=None, holds_outliers=False) for sensor in sensors]
    meta_columns = count(len(sensors))
    return [
        replace(sensor, column=column, meta_column=next(meta_columns))
        if sensor.meta_feature
        else replace(sensor, column=column)
        for column, sensor in enumerate(sensors)
    ]


def embedded_fields(config: Config) -> dict[str, TextField]:
    return {name: each for name, each in config.fields.items() if isinstance(each, TextField) and each.embed}


def without_embeddings(config: Config) -> Config:
    plain = {name: field.without_embedding() for name, field in embedded_fields(config).items()}
    return replace(config, fields=config.fields | plain)


def column_names(config: Config) -> list[str]:
    """The columns that the model reads: the fields, and then the vectors of the embedded ones."""
    return [*config.fields, *(Embedding(name).column for name in embedded_fields(config))]
