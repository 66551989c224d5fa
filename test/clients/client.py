"""Usage: client.py urllib|http.client|asyncio URL AUTHORIZATION CONNECTIONS ROUNDS"""

import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

mode, url, authorization = sys.argv[1:4]
connections, rounds = map(int, sys.argv[4:6])
headers = {"Authorization": authorization}
target = urlsplit(url)
context = ssl.create_default_context()


def with_urllib():
    from urllib.request import Request, urlopen

    for _ in range(rounds):
        with urlopen(Request(url, headers=headers), context=context) as response:
            response.read()


def with_http_client():
    from http.client import HTTPSConnection

    connection = HTTPSConnection(target.netloc, context=context)
    for _ in range(rounds):
        connection.request("GET", target.path, headers=headers)
        response = connection.getresponse()
        response.read()
        assert response.status == 200, response.status


def with_asyncio():
    import asyncio

    request = f"HEAD {target.path} HTTP/1.1\r\nHost: {target.netloc}\r\nAuthorization: {authorization}\r\n\r\n"

    async def converse():
        reader, writer = await asyncio.open_connection(target.hostname, target.port or 443, ssl=context)
        for _ in range(rounds):
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
        writer.close()

    async def converse_at_once():
        await asyncio.gather(*(converse() for _ in range(connections)))

    asyncio.run(converse_at_once())


if mode == "asyncio":
    with_asyncio()
else:
    converse = {"urllib": with_urllib, "http.client": with_http_client}[mode]
    with ThreadPoolExecutor(connections) as pool:
        for future in [pool.submit(converse) for _ in range(connections)]:
            future.result()
