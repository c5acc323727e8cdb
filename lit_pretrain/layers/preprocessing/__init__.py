"""Transformations of raw input, fitted on training data and saved with the network."""
