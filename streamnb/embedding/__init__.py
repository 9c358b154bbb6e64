"""Sentence models on ONNX Runtime. Their libraries are an extra, and are imported when a model is opened."""

from streamnb.embedding.library import SHARED_LIBRARY, ModelLibrary, require_extra
from streamnb.embedding.sentence_model import SentenceModel

__all__ = ["SHARED_LIBRARY", "ModelLibrary", "SentenceModel", "require_extra"]
