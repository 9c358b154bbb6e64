"""Labels as class names: how one is published, and when two spellings are the same class."""

import unicodedata

Label = str | int | bool


def label_text(label: Label) -> str:
    """A label as it is published, spelt as in JSON.

    >>> label_text(" Spam "), label_text(1), label_text(True)
    ('Spam', '1', 'true')
    """
    if isinstance(label, bool):
        return "true" if label else "false"
    return str(label).strip()


def class_key(label: Label) -> str:
    """The normal form of a label, which is equal for two spellings of one class."""
    return unicodedata.normalize("NFKC", label_text(label)).casefold()
