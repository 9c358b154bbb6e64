"""`streamnb init`: the config that fits a sample."""
