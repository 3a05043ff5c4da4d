"""Look at a target once, and say how to get whatever stayed unknown."""

from collector.base.lag import LagMonitor
from collector.config.settings import TargetConfig
from collector.data.lineup import INCONSISTENCIES
from collector.data.status import Probed, ProbeResult
from collector.measure.recorder import Exchange
from collector.servers import PROFILES
from collector.sidecar.watcher import Watcher


async def look(watch: TargetConfig) -> ProbeResult:
    watcher, lag = Watcher(watch), LagMonitor(0.01)
    try:
        if await watcher.detect() is None:
            await watcher.scrape()
        probed, advice = [], []
        for probe in watch.probes:
            endpoint = watcher.endpoints[probe.name]
            if watcher.detected:
                endpoint.require_model()
            for mode in endpoint.modes:
                exchange = await watcher.probe(probe, mode, lag)
                probed.append(Probed(probe.name, endpoint.path(mode), exchange.record))
                advice += _request_advice(watcher, exchange) if exchange.record.outcome == "ok" else []
        if any(item.record.outcome == "ok" for item in probed):
            advice += _metrics_advice(watcher)
        return ProbeResult(watcher.status(), tuple(probed), tuple(dict.fromkeys(advice)))
    finally:
        lag.close()
        await watcher.close()


def _metrics_advice(watcher: Watcher) -> list[str]:
    view, advice = watcher.status().server, PROFILES[watcher.server.kind].metrics_advice
    if view is None:
        return [f"Server metrics: {advice}."] if watcher.upstream.scraping else []
    return [f"Server metrics: {view.last.error}; {advice}."] if view.last and view.last.error else []


def _request_advice(watcher: Watcher, exchange: Exchange) -> list[str]:
    record, decoder, profile = exchange.record, exchange.receiver.decoder, PROFILES[watcher.server.kind]
    advice = []
    mapped = any(probe.ask.phase for probe in watcher.watch.probes)
    if record.inconsistency:
        advice.append(f"Phases: the server's timings are in doubt: {INCONSISTENCIES[record.inconsistency]}")
    elif record.phases is None and mapped:
        advice.append("Phases: the reply lacks a header or field that --phase names, or is a stream timed by headers.")
    elif record.phases and mapped:
        if missing := [name for name in ("queue", "inference") if name not in record.phases]:
            advice.append(f"Phases: {' and '.join(missing)} time is inside 'unexplained'; map it with --phase.")
    elif record.phases is None:
        idle = "; scrapes can stand in, but only on an idle server" if profile.scrape_lineup else ""
        advice.append(f"Phases: {profile.phases_advice}{idle}.")
    elif "queue" not in record.phases:
        advice.append("Queue time: this server does not report it, so any waiting is inside 'unexplained'.")
    elif "inference" not in record.phases:
        advice.append(f"Inference time: it is inside 'unexplained'; {profile.phases_advice}.")
    if record.output_tokens is None:
        paths = " ".join(decoder.report.get("suggestions", [])[:1])
        how = f"the text is wrapped in JSON; give {paths} and --tokenizer" if paths else "give --tokenizer NAME"
        advice.append(f"Token counts: the server sent none; {how}, or --tokens-path if the reply holds a count.")
    elif record.input_tokens is None:
        advice.append("Input tokens: the server did not count them; give --tokenizer NAME.")
    elif record.mode == "stream" and record.tpot_seconds is None and record.output_tokens > 1:
        hidden = record.reasoning_tokens and not decoder.reasoning
        why = (
            "reasoning tokens were counted but not streamed"
            if hidden
            else "the tokens came at once; is a proxy buffering?"
        )
        advice.append(f"Time per token: {why}" + ("." if hidden else ""))
    if record.client_stall_seconds > 0.1:
        advice.append(f"Accuracy: tokenpulse itself stalled for {record.client_stall_seconds:.2f} s; probe again.")
    return advice
