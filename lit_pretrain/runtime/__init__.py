"""The processes and devices that a stage runs on, and where it is logged."""
