"""ssol inside other libraries. Each module imports its library, which ssol does not install."""
