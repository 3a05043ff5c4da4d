"""This package generates the Grafana dashboards.

Start in `boards/`, which has a module for each dashboard. A board places `panels` with `layout`, and fills them with
`queries`, `status` and `alerts`, which are written with the pieces in `promql`.
"""
