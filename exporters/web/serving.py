"""The answer of /-/serving. Whoever gets a 503 acts against a server, so nothing but its verdict gives one."""

from collections.abc import Mapping

from collector.data.verdict import Verdict


def serving_answer(
    verdicts: Mapping[str, Verdict | None], query: Mapping[str, str], problem: str | None
) -> tuple[int, str]:
    """A liveness probe fails on a 404 too, so a wrong question gets a 200 that says what is wrong with it.

    The probes in deploy/ look for a line that begins with "Not serving". A server's own words never get here.
    """
    name, purpose = query.get("target"), query.get("for", "liveness")
    if unknown := query.keys() - {"target", "for"}:
        return 200, f"Not judged: the parameters are 'target' and 'for', and not {min(unknown)!r}."
    if purpose not in ("liveness", "balancer"):
        return 200, f"Not judged: 'for' is liveness or balancer, and not {purpose!r}."
    if name is None and len(verdicts) == 1:
        [name] = verdicts
    if name is None or name not in verdicts:
        reason = f"there are {len(verdicts)} targets" if name is None else f"no target is called {name!r}"
        return 200, f"Not judged: {reason}. Give ?target=NAME, with a name from /api/status."
    if problem:
        return 200, "Not judged: the sidecar is unwell, so its verdicts may be old. See /-/healthy."
    if (verdict := verdicts[name]) is None:
        return 200, "Not judged: the target has no verdict yet."
    fault, objection = verdict.serving.fault, verdict.serving.objection
    if fault is None:
        return 200, f"No hang or wrong output pages. The level is {verdict.level}."
    headline = verdict.conditions[fault].headline
    if objection and purpose == "liveness":
        return 200, f"{headline}, but no restart is asked for, because {objection}."
    if not verdict.serving.is_own:
        return 200, f"{headline}, but nothing shows that another replica would do better."
    return 503, f"Not serving: {fault}. {headline}."
