"""A group's state in Kafka: the snapshots, and the changelogs `journal` and `pending`."""
