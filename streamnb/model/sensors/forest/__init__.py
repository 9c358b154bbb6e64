"""A forest of counts over an event's numbers and categories, which sees them in combination."""
