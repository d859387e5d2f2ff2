"""The arithmetic behind the methods of `Layer`, as plain functions that build in the current scope."""
