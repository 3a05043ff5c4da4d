"""Receive spans until the sidecar orders a stop, or has gone."""

import asyncio
import socket

import msgspec

from collector.base import limits
from collector.data.spans import SpanReport
from collector.sources.channel import Channel, Stop, run_child
from collector.sources.otlp.receiver import receive


async def serve(listener: socket.socket, channel: Channel) -> None:
    def report(message: SpanReport) -> None:
        if channel.backlog <= limits.CHANNEL_BACKLOG_BYTES:
            channel.send([message])

    async with asyncio.TaskGroup() as tasks:
        receiving = tasks.create_task(receive(listener, report))
        await channel.receive(msgspec.msgpack.Decoder(list[Stop]))
        receiving.cancel()
    await channel.close()


if __name__ == "__main__":
    run_child(serve)
