"""The benchmark of tenants: accuracy on simulations, and memory and rate with very many."""
