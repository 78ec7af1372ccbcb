"""ssol."""
