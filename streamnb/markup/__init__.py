"""HTML as a person would see it. Importing this loads the parser, so it is imported where it is used."""

from streamnb.markup.page import VisiblePage, read_page

__all__ = ["VisiblePage", "read_page"]
