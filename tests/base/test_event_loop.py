"""The event loop logs our own faults, and not the last words of a connection that was given up."""

import asyncio
import gc
import ssl

import pytest

from collector.base.event_loop import run_loop


async def handshake_fails_unheard():
    asyncio.get_running_loop().create_future().set_exception(ssl.SSLCertVerificationError())


async def handshake_writes_too_late():
    loop = asyncio.get_running_loop()
    async with await loop.create_server(asyncio.Protocol, "127.0.0.1") as server:
        transport, _ = await loop.create_connection(asyncio.Protocol, *server.sockets[0].getsockname())
        transport.abort()
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError) as raised:
            transport.write(b"finished")
    context = {"message": "Fatal error on SSL protocol", "exception": raised.value, "transport": transport}
    loop.call_exception_handler(context)


async def task_fails_unheard():
    async def fail():
        raise ConnectionResetError

    await asyncio.wait([asyncio.create_task(fail())])


async def write_fails_unheard():
    asyncio.get_running_loop().create_future().set_exception(OSError("No space left on device"))


async def callback_fails():
    asyncio.get_running_loop().call_soon(int, "no number")
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("main", "logged"),
    [
        (handshake_fails_unheard, 0),
        (handshake_writes_too_late, 0),
        (task_fails_unheard, 1),
        (write_fails_unheard, 1),
        (callback_fails, 1),
    ],
)
def test_only_our_own_faults_are_logged(caplog, main, logged):
    gc.collect()
    caplog.clear()
    run_loop(main())
    gc.collect()
    assert sum(record.name == "asyncio" for record in caplog.records) == logged
