"""The layers, one family a file. `Layer` joins their classes."""
