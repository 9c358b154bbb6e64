"""The label join: a label finds its event by id, inside a window."""
