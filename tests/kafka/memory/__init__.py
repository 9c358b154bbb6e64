"""Kafka in memory, on a simulated clock: a third client behind `clients/protocol.py`, and its broker.

`tests/kafka/contract` holds it to the real broker. It does not model replication, compaction, retention,
quotas, security, record batches, or the delay between a commit and its markers.
"""
