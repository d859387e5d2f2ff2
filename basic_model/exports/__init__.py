"""A graph for other programs: as a SavedModel, for ONNX Runtime, or for LiteRT.

`function.py` copies a model's function into an `ExportedGraph`, and `tools/exports` does the same for a policy.
`writing.py` chooses the format: `saved_model.py` writes the graph as it is, and `converted.py` turns it into one file.
Importing `paths.py` loads no TensorFlow.
"""
