"""Sixteen senders that replay encoded OTLP requests."""

import asyncio

import grpc

SENDER_COUNT = 16
PROTOBUF_HEADER = "Content-Type: application/x-protobuf\r\n"
_GRPC_EXPORT_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def send_http(url: str, bodies: list[bytes], headers: str = PROTOBUF_HEADER) -> None:
    """POST `bodies` with a minimal client, because the senders share the CPU with the server."""
    host, _, port = url.removeprefix("http://").partition(":")
    pending_bodies = iter(bodies)

    async def post_body(stream: tuple[asyncio.StreamReader, asyncio.StreamWriter], body: bytes) -> int:
        reader, writer = stream
        request_head = (
            f"POST /v1/traces HTTP/1.1\r\nHost: {host}:{port}\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        )
        writer.write(request_head.encode() + body)
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
        return int(reply.split()[1])

    async def run_sender() -> None:
        stream = await asyncio.open_connection(host, int(port))
        for body in pending_bodies:
            while (status := await post_body(stream, body)) in (429, 503):
                await asyncio.sleep(0.2)
            assert status == 200, status
        stream[1].close()

    async def run_senders() -> None:
        await asyncio.gather(*(run_sender() for _ in range(SENDER_COUNT)))

    asyncio.run(run_senders())


def send_grpc(url: str, bodies: list[bytes]) -> None:
    async def run_senders() -> None:
        pending_bodies = iter(bodies)
        async with grpc.aio.insecure_channel(url.removeprefix("http://")) as channel:

            async def run_sender() -> None:
                for body in pending_bodies:
                    await channel.unary_unary(_GRPC_EXPORT_METHOD)(body)

            await asyncio.gather(*(run_sender() for _ in range(SENDER_COUNT)))

    asyncio.run(run_senders())
