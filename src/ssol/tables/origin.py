"""Where a panel's cells came from."""

Origin = object
