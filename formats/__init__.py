"""The readers of CSV, JSON, Excel workbooks and Parquet that files of events, cases and labels share."""
