"""A policy for other programs: as a SavedModel, for ONNX Runtime, or for LiteRT."""
