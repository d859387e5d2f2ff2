"""What graphs are built with: ownership, scopes, variables, sessions, random streams and TensorFlow's private names."""
