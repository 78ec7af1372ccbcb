"""Another forecaster that joins the blend: Chronos-2, or one of the user's own."""
