"""The tenants that get a label are bounded and are the right ones."""

import pytest

from collector.data.record import Record
from collector.data.request import Request
from exporters.prometheus.users import UserMetrics


def request(tenant=None, at=0.0, source="tap", **fields):
    fields = {"mode": "stream", "outcome": "ok", "duration_seconds": 1.0, **fields}
    return Request(source, Record(started_at=at, **fields), route="/generate", tenant=tenant)


def tenants(metrics):
    return {series.labels["tenant"] for series in metrics.series({}) if series.labels}


def test_an_idle_tenant_gives_up_its_place_and_its_series():
    metrics = UserMetrics(2)
    for now, tenant in ((0, "idle"), (0, "busy"), (3000, "busy"), (3000, "early"), (4000, "new")):
        metrics.observe(request(tenant), now)
    assert tenants(metrics) == {"busy", "new", "other"}


@pytest.mark.parametrize("outcome", ["unauthorized", "invalid"])
def test_names_that_never_succeed_cannot_keep_a_real_tenant_out(outcome):
    metrics = UserMetrics(2)
    for number in range(5):
        metrics.observe(request(f"guess{number}", outcome=outcome), 0)
    for tenant in ("real", "also real", "third"):
        metrics.observe(request(tenant), 0)
        metrics.observe(request(tenant, outcome=outcome), 0)
    assert tenants(metrics) == {"other", "real", "also real"}


def test_a_busy_newcomer_takes_the_place_of_a_tenant_that_has_gone_quiet():
    metrics, record = UserMetrics(32), Record(started_at=0, mode="plain", outcome="ok", duration_seconds=1)
    for second, tenant in enumerate([f"small-{number}" for number in range(70)] + ["flood"] * 25):
        metrics.observe(Request("tap", record, tenant=tenant), second)
    assert "flood" in tenants(metrics) and len(tenants(metrics)) == 33
