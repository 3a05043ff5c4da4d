"""How to read the reply to one request."""

import math

from msgspec import Struct

from collector.config.reply_mapping import PhaseRule
from collector.data.lineup import ServerTiming, corrected
from collector.data.snapshot import Booking
from collector.protocols import server_timing
from collector.protocols.decoder import Decoder
from collector.protocols.failures import ReplyError
from collector.protocols.json_values import token_count_in_text
from collector.protocols.phase_mapping import mapped_timing
from collector.protocols.reply_reader import ReplyReader
from collector.servers.profile import Profile


class ReplyFormat(Struct, frozen=True):
    decoder: Decoder  # Each reply needs a new one.
    mode: str
    mode_is_a_guess: bool  # The request cannot choose its mode, so the reply decides it.
    profile: Profile
    plausible_share: float
    phase_rules: tuple[PhaseRule, ...]
    request_body: bytes = b""  # The reply may quote this, and its keys and its prompt must then be masked.
    booking: Booking | None = None

    def server_timing(self, reader: ReplyReader) -> ServerTiming | None:
        """Return what a finished reply says of the time that the server spent on it."""
        if reader.decoder.several_choices:  # A server may add up the timings of prompts that ran side by side.
            return None
        if self.phase_rules:
            return self._mapped_timing(reader)
        timing = self.profile.read_timing(reader.headers, reader.decoder.extras)
        if timing is None and server_timing.HEADER in reader.headers:
            timing = server_timing.engine_timing(reader.headers[server_timing.HEADER], "headers")
        if timing and timing.source == "headers" and reader.streamed:
            return None  # A stream's headers were sent before its tokens, so they cannot cover the generation.
        counted_in_header = token_count_in_text(reader.headers.get(self.profile.output_tokens_header, ""))
        return corrected(timing, self.booking, reader.decoder.output_tokens or counted_in_header) if timing else None

    def _mapped_timing(self, reader: ReplyReader) -> ServerTiming | None:
        rules = [rule for rule in self.phase_rules if rule.fits_a_stream or not reader.streamed]
        try:
            return mapped_timing(rules, reader.headers, reader.last_events)
        except (ReplyError, ValueError):
            return ServerTiming(source="body", total=math.nan)
