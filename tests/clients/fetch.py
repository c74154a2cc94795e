"""Usage: fetch.py urllib|requests|websocket URL. Logs in with $KEY and prints the answer."""

import asyncio
import os
import ssl
import sys
import urllib.request

import requests
import websockets

client, url = sys.argv[1:]
login = {"Authorization": f"Bearer {os.environ['KEY']}"}


async def converse():
    async with websockets.connect(url, extra_headers=login, max_size=None) as socket:
        print(await socket.recv())
        for message in os.environ["KEY"], "", "sk", os.urandom(1_200_000):
            await socket.send(message)
            assert await socket.recv() == message


if client == "urllib":
    context = ssl.create_default_context()
    # The defaults since Python 3.13.
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    print(urllib.request.urlopen(urllib.request.Request(url, headers=login), context=context).read())
elif client == "requests":
    print(requests.get(url, headers=login).text)
else:
    asyncio.run(converse())
