"""Tell people of incidents: one message when a fault opens, one if it gets worse, and one when it ends."""
