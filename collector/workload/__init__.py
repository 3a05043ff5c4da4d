"""What to send: prompts, datasets and conversations."""
