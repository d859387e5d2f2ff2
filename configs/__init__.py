"""Tuned YAML files, shipped as `basic_model.configs`."""
