"""HTTP as a transport: posted events and labels on their way to the engine, and the pipeline of `serve`."""
