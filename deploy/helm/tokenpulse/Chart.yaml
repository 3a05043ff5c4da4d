apiVersion: v2
name: tokenpulse
description: Watches LLM inference servers, and installs tokenpulse's alerts and dashboards
type: application
version: 0.1.0
