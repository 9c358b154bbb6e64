"""`streamnb audit`: whether dependence between sensors changes decisions."""
