"""Counts by slice: a log in the table, folded into Parquet files, and read with DuckDB."""
