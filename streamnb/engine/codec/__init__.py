"""Messages in and out: JSON to checked columns, and scores and dead letters to JSON."""
