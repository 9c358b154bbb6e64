"""The sensor families."""
