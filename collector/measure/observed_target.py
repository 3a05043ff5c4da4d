"""What is known about one target now: which server it is, and what its metrics have said."""

import asyncio
import time

from msgspec import structs

from collector.config.settings import Target
from collector.data.snapshot import Scrape, ServerView
from collector.data.status import Identity, TargetStatus
from collector.measure import scraper
from collector.measure.detection import Detection, assumed_server, detect, knock
from collector.measure.history import History
from collector.measure.probe_budget import BatchRoom
from collector.net.fetch import Fetcher
from collector.net.upstream import Upstream
from collector.servers import registry
from collector.servers.server_info import ServerInfo


class ObservedTarget:
    """The sources of one target share this. The constructor checks the settings, and sends nothing."""

    def __init__(self, settings: Target) -> None:
        self.settings = settings
        self.name = settings.name
        self.upstream = Upstream(settings)
        self.detected = False
        self.has_served = False  # Some route has answered detection with 200, or the host is never asked.
        self.refusal: int | None = None
        self.open_user_requests = 0  # The tap keeps these two.
        self.failed_user_requests = 0
        self.running_probes: set[str] = set()  # These probes are neither off, held back nor paused.
        self.history = History(settings.scrape_interval)
        self._room = BatchRoom()
        self._started_at = time.time()
        self._fetcher = Fetcher(self.upstream)
        self._detecting = asyncio.Lock()
        self._adopt(assumed_server(settings))

    def _adopt(self, server: ServerInfo) -> None:
        self.server = server
        self.metrics_address = registry.metrics_address(self.settings, server)
        self.underreports = server.underreports  # A probe's line-up may show otherwise.

    async def detect(self) -> str | None:
        """Ask the server what it is. Return the reason if it could not be asked, and keep what was known before."""
        async with self._detecting:
            likely_kind = self.server.kind if self.server.loads_on_demand else None  # It is asked before each probe.
            detection = await detect(self.upstream, likely_kind)
            if detection.problem is None:
                batch_limit = self.settings.batch_limit or detection.server.batch_limit
                server = structs.replace(detection.server, batch_limit=batch_limit)
                if server != self.server and not self._knows_better_than(detection):
                    if server.kind != self.server.kind:
                        self.history = History(self.settings.scrape_interval)
                    self._adopt(server)
                self.detected = True
                self.refusal = detection.refusal
                self.has_served |= detection.refusal is None
            return detection.problem

    def _knows_better_than(self, detection: Detection) -> bool:
        """An outage of a server's routes, or of the metrics behind its gateway, does not make it another kind."""
        same_gateway = (
            self.server.behind_gateway
            and detection.server.kind == registry.GENERIC_KIND
            and detection.server.offered_models == self.server.offered_models
        )
        return self.detected and (same_gateway or not detection.recognised)

    @property
    def identity(self) -> Identity:
        return registry.identity(self.server, self.settings.group)

    @property
    def expects_metrics(self) -> bool:
        """A server that has never answered is expected to have a metrics endpoint."""
        return self.metrics_address is not None or (self.settings.scraping and not self.detected)

    async def scrape(self) -> Scrape | None:
        """Scrape the server and add that to its history. Return None where no metrics endpoint is expected."""
        if not self.expects_metrics:
            return None
        server = self.server
        address = self.metrics_address or registry.usual_metrics_address(self.settings)
        scrape = await scraper.scrape(self._fetcher, address, server)
        if server is not self.server:  # The scrape was read as another kind's, or for another model.
            return None
        if scrape.error and not self.settings.metrics_url and address.origin != self.settings.url.origin:
            scrape = structs.replace(scrape, endpoint_is_missing=True)  # Its port was only a guess.
        self.history.add(scrape)
        if scrape.snapshot:
            self._room.add(scrape.snapshot)
        return scrape

    async def knock(self) -> Scrape | None:
        """Ask the server's own address whether it answers, where no metrics endpoint can show that."""
        return await knock(self._fetcher, self.settings)

    @property
    def slots(self) -> float:
        """The server can run this many requests at once, or probably more."""
        batches = registry.profile_of(self.server.kind).batches
        return self.settings.batch_limit or self._room.slots(self.server.batch_limit, batches)

    def view(self) -> ServerView | None:
        if not self.expects_metrics:
            return None
        view = self.history.view(time.perf_counter())
        snapshot = view.snapshot
        if snapshot and self.underreports:
            believed = snapshot.histograms.keys() & {"queue"}
        elif snapshot and snapshot.booking and snapshot.booking.queue_holds_prefill:
            believed = snapshot.histograms.keys() - {"queue", "inference"}
        else:
            return view
        histograms = {name: found for name, found in snapshot.histograms.items() if name in believed}
        return structs.replace(view, snapshot=structs.replace(snapshot, histograms=histograms))

    def status(self) -> TargetStatus:
        """Any thread may call this."""
        return TargetStatus(
            name=self.name,
            labels=self.settings.labels,
            started_at=self._started_at,
            identity=self.identity if self.detected else None,
            server=self.view(),
        )

    async def close(self) -> None:
        await self._fetcher.aclose()
