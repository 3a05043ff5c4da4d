"""The topics under which `--help` and the manual list the settings. Each setting has one."""

_KEYS = {
    "The server": "url name labels server model metrics_url scrape_interval tokenizer gpu_metrics_url gpu",
    "Keys and TLS": "api_key api_key_file api_key_env headers auth aws_region "
    "ca_file cert_file key_file insecure proxy",
    "Load and duration": "concurrency rate speed scale duration requests requests_per_client warmup arrival burstiness "
    "max_concurrency workers ray",
    "Objectives and cost": "slo hourly_cost search search_max search_for threshold_tps",
    "Output": "listen no_page out junit markdown store_text",
    "Notifications": "notify notify_file external_url",
    "Users' requests": "tap tenant_header max_tenants drain_for spans otlp_endpoint",
    "Requests": "interval api mode prompt prompt_file system_prompt input_tokens output_tokens inputs images "
    "image_size timeout seed temperature top_p extra_body max_tokens_field natural_stop",
    "Checks of a probe's reply": "expect tool json_schema",
    "Datasets and recorded traffic": "dataset from to tenant service dataset_format dataset_field trace_time_unit "
    "trace_block_tokens",
    "Generated prompts and conversations": "count_template shared_prefix_tokens turns system_tokens shared_ratio "
    "user_tokens cache_hit_ratio think_time conversation_header",
    "The detector": "learn_for accept_after accepted_at group batch_limit",
    "History": "state_dir no_state keep_for keep_size",
    "Fleets": "dns_sd dns_family file_sd refresh_interval shard",
    "Any JSON endpoint": "body text_path tokens_path input_tokens_path end_path error_path phase",
}
TOPICS = {topic: keys.split() for topic, keys in _KEYS.items()}
