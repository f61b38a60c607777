"""Keys, columns and blocks of records."""
