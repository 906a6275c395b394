"""Decoding CSV files, workbooks and Parquet files into ticks."""
