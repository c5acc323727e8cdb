"""Tables, from CSV and Parquet files or from memory."""

from lit_pretrain.inputs.tables.reader import Table

__all__ = ["TABLE_SUFFIXES", "Table"]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".pq", ".xlsx")
