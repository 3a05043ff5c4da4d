"""Recognise the URLs of hosted APIs, which charge for requests and have their own ways to authenticate."""

import re

_PAID_DOMAINS = (
    "openai.com", "azure.com", "azure.us", "azure.cn", "azure-api.net", "api.cognitive.microsoft.com",
    "anthropic.com", "googleapis.com", "mistral.ai", "groq.com", "together.xyz", "together.ai", "fireworks.ai",
    "openrouter.ai", "deepseek.com", "deepinfra.com", "x.ai", "cohere.com", "cohere.ai", "perplexity.ai",
    "cerebras.ai", "sambanova.ai", "router.huggingface.co", "api-inference.huggingface.co",
)  # fmt: skip
_PAID_AWS = re.compile(r"(^|\.)(runtime(-fips)?\.sagemaker|bedrock[a-z-]*)\..*(amazonaws\.com(\.cn)?|api\.aws)$")
_SAGEMAKER_PATH = re.compile(r"/endpoints/[^/]+/invocations(-response-stream)?/*$")


def is_paid(host: str) -> bool:
    if _PAID_AWS.search(host):
        return True
    return any(host == domain or host.endswith(f".{domain}") for domain in _PAID_DOMAINS)


def is_sagemaker(path: str) -> bool:
    return _SAGEMAKER_PATH.search(path) is not None


def is_azure(host: str, path: str, query: str) -> bool:
    return "api-version=" in query or "/openai/deployments/" in path or host.endswith(".azure.com")
