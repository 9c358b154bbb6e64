"""A replica in its consumer group: assignment, restore and transactions."""
