"""Recognise the URLs of hosted APIs, which charge for requests and have their own ways to authenticate."""

import re

_PAID_DOMAINS = (
    "openai.com", "api.cognitive.microsoft.com", "models.github.ai", "anthropic.com", "mistral.ai", "groq.com",
    "together.xyz", "together.ai", "fireworks.ai", "openrouter.ai", "deepseek.com", "deepinfra.com", "x.ai",
    "cohere.com", "cohere.ai", "perplexity.ai", "cerebras.ai", "sambanova.ai", "router.huggingface.co",
    "api-inference.huggingface.co", "ollama.com", "api.nvidia.com", "bigmodel.cn", "z.ai", "moonshot.ai", "moonshot.cn",
    "dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com",
)  # fmt: skip
# A cloud's domain also holds its customers' own machines and balancers, so only its model services are listed.
_PAID_CLOUD_SERVICE = re.compile(
    r"(^|\.)(runtime(-fips)?\.sagemaker|bedrock(-runtime|-mantle)?(-fips)?)\.[a-z]+(-[a-z]+)+-\d\.(vpce\.)?"
    r"(amazonaws\.com(\.cn)?|api\.aws)$"
    r"|\.(openai|cognitiveservices|(services|models|inference)\.ai)\.azure\.(com|us|cn)$"
    r"|(^generativelanguage|aiplatform(\.[a-z.]*(rep|mtls))?)\.googleapis\.com$"
)
_AZURE_GATEWAY = ".azure-api.net"
_CLOUD_SERVICE = re.compile(r"(?<!\.cloudapp)\.(azure\.(com|us|cn)|azure-api\.net|googleapis\.com)$")
_SAGEMAKER_PATH = re.compile(r"/endpoints/[^/]+/invocations(-response-stream)?/*$")


def is_paid(host: str, path: str) -> bool:
    """Azure's API gateway can stand before anything. Its path shows when that is Azure OpenAI."""
    host = host.removesuffix(".")
    if _PAID_CLOUD_SERVICE.search(host) or (host.endswith(_AZURE_GATEWAY) and "/openai" in path):
        return True
    return any(host == domain or host.endswith(f".{domain}") for domain in _PAID_DOMAINS)


def needs_https(host: str) -> bool:
    """A cloud's managed services speak nothing else, whereas a virtual machine there may."""
    return is_paid(host, "") or _CLOUD_SERVICE.search(host) is not None


def is_sagemaker(path: str) -> bool:
    return _SAGEMAKER_PATH.search(path) is not None


def is_azure(host: str, path: str, query: str) -> bool:
    is_azure_service = host.endswith(".azure.com") and needs_https(host)
    return "api-version=" in query or "/openai/deployments/" in path or is_azure_service
