"""What `embed` adds to accuracy, and how fast vectors are scored."""
