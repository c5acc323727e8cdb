"""From flags and YAML to objects, and what a stranger's config may name."""
