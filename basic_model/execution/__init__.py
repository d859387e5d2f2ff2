"""`function` and `repeat`: the plan, the direct call, and the XLA loop with its rewrites."""
