"""What other libraries have dropped since the time of TensorFlow 1.x. `old_names` puts it back."""
