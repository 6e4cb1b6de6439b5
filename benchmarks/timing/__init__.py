"""Times the whole product, at the usual size and at ten times that."""
