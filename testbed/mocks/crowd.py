"""With no arguments, a server on 127.0.0.1:7000 that sends back what it gets, or the path of an HTTP request.

With `raw|http COUNT`, its client. That opens COUNT connections to crowd.test, and with all of them open, twice sends on
each and then reads each. Then it opens more until one is refused, closes some and tries again. It reports as JSON.
"""

import asyncio
import json
import random
import resource
import socket
import sys
import time

MOST_MORE = 10_000


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        if data.startswith(b"GET /"):
            path = data.split()[1]
            data = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(path), path)
        writer.write(data)
    writer.close()


async def serve() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 7000, backlog=4096)
    print("ready", flush=True)
    await server.serve_forever()


def send(connection: socket.socket, protocol: str, word: bytes) -> None:
    connection.sendall(b"GET %s HTTP/1.1\r\nhost: crowd.test:7000\r\n\r\n" % word if protocol == "http" else b"\0" + word)


def read_until(connection: socket.socket, end: bytes) -> bytes:
    got = bytearray()
    while not got.endswith(end) and (more := connection.recv(1 << 16)):
        got += more
    return bytes(got)


def hold(protocol: str, count: int) -> None:
    address, start = (socket.gethostbyname("crowd.test"), 7000), time.monotonic()
    held = [socket.create_connection(address, timeout=60) for _ in range(count)]
    carried = set(range(count))
    for turn in range(2):
        words = [b"/%d/%d." % (turn, number) for number in range(count)]
        for connection, word in zip(held, words, strict=True):
            send(connection, protocol, word)
        carried -= {number for number, word in enumerate(words) if not read_until(held[number], word).endswith(word)}
    seconds = round(time.monotonic() - start, 2)

    # More slow readers than the gate has pipes.
    slow, load = held[:40] if protocol == "raw" else [], random.Random(1).randbytes(6 << 20)
    for connection in slow:
        connection.sendall(load)
    carried -= {number for number, connection in enumerate(slow) if read_until(connection, load[-32:]) != load}

    def another() -> bytes:
        held.append(socket.create_connection(address, timeout=60))
        send(held[-1], "http", b"/more.")
        return read_until(held[-1], b"/more.")

    replies = (another() for _ in range(MOST_MORE))
    refusal = next(reply for reply in replies if not reply.endswith(b"/more."))
    more = len(held) - 1 - count
    for connection in held[:100]:
        connection.close()
    recovered = any(time.sleep(0.05) or another().endswith(b"/more.") for _ in range(200))
    facts = {"carried": len(carried), "seconds": seconds, "more": more, "refusal": refusal.decode(), "recovered": recovered}
    print(json.dumps(facts))


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
if len(sys.argv) == 1:
    asyncio.run(serve())
else:
    hold(sys.argv[1], int(sys.argv[2]))
