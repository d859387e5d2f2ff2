"""TensorFlow 1.15's namespace. Importing it switches this process to TensorFlow 1.x behaviour."""

import sys

from utility.quiet_import import import_tensorflow

import_tensorflow()  # first, as under the runner this import is what builds the namespace

from basic_model.compat.namespace import tensorflow_1  # noqa: E402

sys.modules[__name__] = tensorflow_1()
