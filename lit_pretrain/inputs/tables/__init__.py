"""Tables, from CSV and Parquet files or from memory."""

from lit_pretrain.inputs.tables.reader import Table

__all__ = ["Table"]
