"""Scripted servers for embeddings and reranking, in the forms that each server's source gives."""

from tests.support.mock import Mock, reply

VECTOR = [0.6, -0.8, 0.0]
TEI_HEADERS = {
    "x-compute-tokens": 40,
    "x-total-time": 18,
    "x-tokenization-time": 1,
    "x-queue-time": 5,
    "x-inference-time": 11,
}
TEI_METRICS = """
te_request_success{method="batch"} 7
te_request_success{method="single"} 2
te_request_failure{err="overloaded"} 3
te_request_failure{err="batch_size"} 1
te_request_failure{err="inference"} 4
te_queue_size 6
te_request_input_length_sum 900
te_request_queue_duration_bucket{le="0.1"} 9
te_request_queue_duration_bucket{le="+Inf"} 9
te_request_queue_duration_sum 0.045
te_request_queue_duration_count 9
"""


def embeddings(vectors, tokens=40):
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return {"object": "list", "data": data, "model": "m", "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


def answer(request):
    body = request.json
    if "query" in body:
        results = [{"index": index, "relevance_score": 0.5} for index in range(len(body["documents"]))]
        return reply({"results": results, "usage": {"total_tokens": 40}})
    return reply(embeddings([VECTOR] * len(body["input"])))


def tei(model_type="embedding"):
    def post(request):
        body = request.json
        if request.path == "/rerank":
            results = [{"index": index, "score": 0.5} for index in range(len(body["texts"]))]
        elif request.path == "/embed":
            results = [VECTOR] * len(body["inputs"])
        else:
            results = embeddings([VECTOR] * len(body["input"]))
        return [0.02, reply(results, headers=TEI_HEADERS)]

    info = {"model_id": "bge", "version": "1.8.0", "model_type": {model_type: {}}}
    return Mock(post, {"/info": reply(info), "/metrics": reply(TEI_METRICS, kind="text/plain")})
