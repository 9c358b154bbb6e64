"""The default (tempered) fusion in plain numpy, one step at a time. It imports nothing from the product.

Tempering is online stacking: a logistic regression, learned by a Kalman filter, on the sensors' soft-clipped
log-likelihoods. A second, small regression on the latest prompt labels may then shift the answer.
Every constant is the twin's own copy, so a change to one in the product must be made here too.
"""
