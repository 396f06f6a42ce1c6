"""File formats: bytes to Arrow tables with the file's own column names."""
