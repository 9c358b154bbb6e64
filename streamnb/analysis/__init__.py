"""The offline commands on a file of examples: `init`, `evaluate` and `audit`, and their reports."""
