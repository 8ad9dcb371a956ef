"""A folder of immutable Parquet files and a manifest that names the live ones. See docs/store.md."""
