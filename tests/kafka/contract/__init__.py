"""The client protocol's contract, which holds the in-memory client to the two real ones on a real broker."""
