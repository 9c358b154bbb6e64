"""What `embed` adds to a config's quality, and what it costs."""

from msgspec import Struct

from streamnb.analysis.evaluate.scores import QualityScores
from streamnb.engine.embeddings import Embeddings
from streamnb.fields.vector import COMPONENT


class EmbeddingReport(Struct):
    """The sentence models, the scores of the same config without them, and their cost for each event."""

    models: dict[str, str]  # by field: name@revision
    without: QualityScores
    seconds_per_event: float  # on one core, for texts that are all different
    bytes_per_event: int  # while it is remembered


def embedding_report(
    embeddings: Embeddings, without: QualityScores, texts_per_event: float
) -> EmbeddingReport:
    models = embeddings.sentence_models
    used = set(models.values())
    seconds_per_text = sum(each.processor_seconds for each in used) / max(sum(each.texts for each in used), 1)
    return EmbeddingReport(
        {name: f"{each.files.name}@{each.files.revision}" for name, each in models.items()},
        without,
        seconds_per_text * texts_per_event,
        sum(COMPONENT.itemsize * each.length for each in models.values()),
    )
