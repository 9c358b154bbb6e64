"""`streamnb evaluate`: prequential evaluation of a file."""
