"""Each module here builds one dashboard."""
