"""Download an embedding model and a reranker, and convert them to GGUF files for llama.cpp, without PyTorch.

Usage: python -m tests.support.encoder_models FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODELS = {"embeddings": "sentence-transformers/all-MiniLM-L6-v2", "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2"}
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_SCORING_HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}  # llama.cpp puts a tanh between them, as BERT does


def _tensors(path):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    for name, info in json.loads(raw[8:start]).items():
        if name != "__metadata__" and not name.endswith("position_ids"):
            assert info["dtype"] == "F32"
            a, b = info["data_offsets"]
            yield name.removeprefix("bert."), np.frombuffer(raw[start + a : start + b], "<f4").reshape(info["shape"])


def _add_vocabulary(w, tokenizer):
    ids = tokenizer["model"]["vocab"]
    vocab = sorted(ids, key=ids.get)
    special = {t["content"] for t in tokenizer["added_tokens"]}
    w.add_tokenizer_model("bert")
    # WordPiece marks the pieces that continue a word, and llama.cpp those that start one.
    w.add_token_list([t if t in special else t[2:] if t.startswith("##") else f"\u2581{t}" for t in vocab])
    w.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in vocab])
    w.add_bos_token_id(ids["[CLS]"])
    w.add_eos_token_id(ids["[SEP]"])
    w.add_sep_token_id(ids["[SEP]"])
    w.add_unk_token_id(ids["[UNK]"])
    w.add_pad_token_id(ids["[PAD]"])


def convert(src, out, kind):
    """From f32 safetensors of the BERT architecture to f32."""
    cfg = json.loads((src / "config.json").read_text())
    w = gguf.GGUFWriter(out, "bert")
    w.add_context_length(cfg["max_position_embeddings"])
    w.add_embedding_length(cfg["hidden_size"])
    w.add_block_count(cfg["num_hidden_layers"])
    w.add_feed_forward_length(cfg["intermediate_size"])
    w.add_head_count(cfg["num_attention_heads"])
    w.add_layer_norm_eps(cfg["layer_norm_eps"])
    w.add_causal_attention(False)
    w.add_token_type_count(cfg["type_vocab_size"])
    w.add_pooling_type(gguf.PoolingType.RANK if kind == "rerank" else gguf.PoolingType.MEAN)
    _add_vocabulary(w, json.loads((src / "tokenizer.json").read_text()))
    if kind == "rerank":  # [CLS] query [SEP] document [SEP], where each [SEP] is added as an end of sequence
        w.add_add_eos_token(True)
        w.add_add_sep_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, cfg["num_hidden_layers"])
    for name, tensor in _tensors(src / "model.safetensors"):
        layer, part = name.rsplit(".", 1)
        if layer not in _SCORING_HEAD:
            w.add_tensor(f"{names.get_name(layer)}.{part}", tensor)
        elif kind == "rerank":
            w.add_tensor(f"{_SCORING_HEAD[layer]}.{part}", tensor)
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def damaged(source, out, noise=0.0, nan=False):
    """Copy the GGUF file `source` to `out` with the weights of its layers damaged, and return `out`.

    `noise` is the deviation of Gaussian noise, as a share of each matrix's own, and is the same on every call.
    With `nan`, every number that the model returns is NaN.
    """
    shutil.copyfile(source, out)
    random = np.random.default_rng(0)
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(out, "r+").tensors}
    for name, data in tensors.items():
        if noise and name.startswith("blk.") and data.ndim == 2:
            data += noise * data.std() * random.standard_normal(data.shape, dtype=np.float32)
    if nan:
        last = [name for name in tensors if name.endswith("layer_output_norm.bias")][-1]
        tensors[last][:] = np.nan
    return out


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for kind, repository in MODELS.items():
        for name in FILES:  # They are asked for by name, because a mirror of the hub may not list a model's files.
            hf_hub_download(repository, name, local_dir=folder / kind)
        convert(folder / kind, folder / f"{kind}.gguf", kind)
