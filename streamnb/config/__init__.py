"""Typed settings and every limit."""

from streamnb.class_names import class_key, label_text
from streamnb.config.fields import Field
from streamnb.config.loading import load_config, parse_config
from streamnb.config.settings import Config

__all__ = ["Config", "Field", "class_key", "label_text", "load_config", "parse_config"]
