"""The one gate between a new table and anything that is published or promoted. It passes, warns or holds."""
