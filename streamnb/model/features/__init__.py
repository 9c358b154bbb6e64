"""From field values to bags of hashed tokens."""
