"""What a model is for. An encoder reads texts and gives a vector or a score for each, and generates nothing."""

from typing import Literal

Task = Literal["generation", "embeddings", "rerank"]
