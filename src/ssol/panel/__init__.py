"""A table after reading: items on a regular grid. All that training needs to know of tables."""
