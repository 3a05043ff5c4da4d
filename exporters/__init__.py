"""Turn records, snapshots and summaries into output."""
