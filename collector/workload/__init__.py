"""This package makes what is sent: prompts, conversations and the rows of datasets."""
