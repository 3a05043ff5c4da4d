"""What `tokenpulse probe` does for one target: detect it, scrape it, and send one request in each mode."""

from collector.base.lag import LagMonitor
from collector.config.settings import TargetConfig
from collector.data.probe_result import ProbedRequest, ProbeResult
from collector.measure import advice, request_advice
from collector.measure.observed_target import ObservedTarget
from collector.measure.probe_text import problem_of
from collector.measure.prober import Prober
from collector.servers.registry import profile_of


async def probe_once(config: TargetConfig) -> ProbeResult:
    target = ObservedTarget(config.target)
    prober = Prober(target, config.probes)
    lag = LagMonitor(0.01)
    try:
        if await target.detect() is None:
            prober.follow_detection()
            await target.scrape()
        profile = profile_of(target.server.kind)
        requests = []
        hints: list[str | None] = []
        for probe in config.probes:
            for mode in prober.endpoints[probe.name].modes:
                exchange = await prober.send(probe, mode, lag)
                record, path = exchange.record, prober.endpoints[probe.name].path(mode)
                is_unchecked = bool(exchange.reply and exchange.reply.unchecked)
                requests.append(ProbedRequest(probe.name, path, record, problem_of(exchange.reply), is_unchecked))
                if exchange.reply and exchange.reply.flaw in ("repetitive", "symbols"):
                    hints.append("The reply repeats itself or is mostly symbols, as from damaged or dummy weights.")
                if record.outcome == "ok":
                    hints += [*prober.advice.values(), request_advice.about_accuracy(record)]
        if config.target.scraping and any(request.record.outcome == "ok" for request in requests):
            hints.append(advice.about_metrics(target.view(), profile))
        distinct_hints = tuple(dict.fromkeys(hint for hint in hints if hint))
        return ProbeResult(target.status(), tuple(requests), distinct_hints)
    finally:
        lag.close()
        await prober.close()
        await target.close()
