"""Environment variables that the command sets for the processes that it starts."""

PLAIN_SESSION = "BASIC_MODEL_PLAIN_SESSION"  # not empty: every `Session.run` goes TensorFlow's ordinary way
