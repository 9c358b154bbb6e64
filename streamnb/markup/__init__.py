"""HTML as a person would see it. Importing this loads the parser, so it is imported where it is used."""

from streamnb.markup.page import Page, read_page

__all__ = ["Page", "read_page"]
