"""From finished stages to errors, intervals and a verdict."""
