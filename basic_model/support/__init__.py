"""Plumbing that knows nothing of models: errors, files, extras and state. It loads no TensorFlow at import."""
