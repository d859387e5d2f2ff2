"""What the two compilers share: TensorFlow's bridge, which turns ops into XLA's HLO, and the checks around it."""
