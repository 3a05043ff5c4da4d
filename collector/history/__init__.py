"""What the sidecar keeps in its state folder: the history, what it has learned, and the recording for backtests."""
