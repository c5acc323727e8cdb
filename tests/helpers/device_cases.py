"""The cases in jobs.py that a real GPU and the simulated one both run."""

CASES = [
    "cd", "dsm", "msda", "example", "pcd", "sparse pooling", "fine-tuner", "batch norm", "probe",
    "hebbian", "contrastive", "self-trainer", "propagation",
]  # fmt: skip
