"""What NumPy 1.x had and did, and programs of TensorFlow 1.x's time rely on."""
