"""Deployment files, and the script that keeps the Helm chart's copies current."""
