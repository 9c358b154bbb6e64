"""From the sensors' log-likelihoods to one calibrated probability."""
