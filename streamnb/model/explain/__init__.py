"""Explanations: the reasons that add up to an answer, and the words that weigh most.

The model holds only hashes, so the words come from the event. docs/reasons.md has the method.
"""
