"""What has been seen of one target. Signals and symptoms read these facts, and never one another."""
