"""`function` and `repeat`: a plan, the direct call and the XLA loop that run it, and the loop's rewrites."""
