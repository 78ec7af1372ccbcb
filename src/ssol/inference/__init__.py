"""From a history to paths."""
