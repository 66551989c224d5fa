"""Usage: reader.py AUTHORIZATION URL..."""

import sys
import zlib
from http.client import HTTPSConnection
from urllib.parse import urlsplit

headers = {"Authorization": sys.argv[1], "Accept-Encoding": "gzip, deflate"}
urls = [urlsplit(url) for url in sys.argv[2:]]
connection = HTTPSConnection(urls[0].netloc)

for url in urls:
    connection.request("GET", url.path, headers=headers)
    response = connection.getresponse()
    is_gzip = response.getheader("Content-Encoding") == "gzip"
    decode = zlib.decompressobj(wbits=31).decompress if is_gzip else bytes
    while part := response.read1():
        sys.stdout.buffer.write(decode(part))
        sys.stdout.buffer.flush()
    assert not response.length, "the body is cut short"
    response.close()
    print(f"\n{response.status} {response.getheader('X-Echo', '')}", flush=True)
