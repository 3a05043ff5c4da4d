"""The typed records that the other packages pass to one another."""
