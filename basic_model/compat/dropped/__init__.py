"""What other libraries have dropped since the time of TensorFlow 1.x. The tables of `old_names.py` list most of it."""
