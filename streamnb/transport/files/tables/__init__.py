"""CSV and TSV files, read as JSON messages."""
