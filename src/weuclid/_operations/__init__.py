"""In-memory implementations of the public functions, and their option objects."""
