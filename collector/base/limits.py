"""Size limits on everything that comes from outside. A value exactly at its limit passes."""

MIB = 1 << 20

REPLY_BYTES = 64 * MIB
ENCODER_REPLY_BYTES = 1024 * MIB
EXCERPT_START_BYTES, EXCERPT_END_BYTES = 256 * 1024, 4096  # Only this much of an encoder's reply is kept.
NON_STREAMING_REPLY_BYTES = 16 * MIB
EVENT_BYTES = 4 * MIB
REPLY_EVENTS = 500_000
HEADER_BYTES = 256 * 1024
TAP_HEAD_BYTES = 64 * 1024
ASKS_BODY_BYTES = 1 * MIB  # What a larger request asks for stays unknown. Reading this much takes about 1 ms.
CHECKED_JSON_CHARS = 256 * 1024  # A longer reply, or longer arguments of its tool calls, are not checked as JSON.
CHANNEL_BACKLOG_BYTES = 32 * MIB
EXPOSITION_BYTES = 16 * MIB
DOWNLOADS_AT_ONCE_BYTES = 64 * MIB  # All targets share this, for downloads that are arriving or wait to be parsed.
METRICS_SERIES = 20_000
METRICS_LINE_BYTES = 2304
HISTOGRAM_BUCKETS = 200
ENGINES = 512  # A server that shows more is judged as a whole.
DETECTION_BYTES = 4 * MIB
TARGETS = 1024  # One sidecar watches no more, replicas included.
CONFIG_BYTES = 1 * MIB
SD_FILE_BYTES = 4 * MIB
PROMPT_FILE_BYTES = 16 * MIB
IMAGES = 64
IMAGE_SIDE = 4096
IMAGE_PIXELS = 4 * IMAGE_SIDE**2  # All the generated images of one request share these.
DATASET_ROW_BYTES = 64 * MIB  # A 30 MB image is 40 MB as base64.
DATASET_ROW_VALUES = 5_000_000  # A small JSON value takes far more memory than its text.
RECORDING_LINE_BYTES = 16 * MIB
SPAN_BATCH_BYTES = 20 * MIB  # This holds both before and after decompression.
SPAN_BATCHES_AT_ONCE = 32
SPAN_CONNECTIONS = 256
SPANS_HELD = 50_000  # These are child spans whose request has not ended yet.
SPAN_REQUESTS_WAITING = 10_000  # These have ended, and wait for a child span.
SPAN_REQUESTS_REMEMBERED = 100_000  # A retried batch is recognised by these.
NESTING = 64
LABEL_CHARS = 200
TENANT_CHARS = 64
MAX_TENANTS = 32  # This is the default of the setting.
ERROR_CHARS = 600


def describe(size: int) -> str:
    for unit, name in ((1024 * MIB, "GiB"), (MIB, "MiB"), (1024, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} bytes"


def too_deep(value: object) -> bool:
    """Tell whether parsed JSON nests more than `NESTING` levels."""
    level = [value]
    for _ in range(NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return True
