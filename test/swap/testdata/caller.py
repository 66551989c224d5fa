"""Usage: caller.py ORIGIN AUTHORIZATION 'METHOD PATH'... Prints each answer's encoding, or "failed"."""

import sys
from http.client import HTTPSConnection
from urllib.parse import urlsplit

origin, authorization, *calls = sys.argv[1:]
connection = HTTPSConnection(urlsplit(origin).netloc)
for call in calls:
    try:
        # As requests and httpx ask, and before the credential.
        connection.request(*call.split(), headers={"Accept-Encoding": "gzip, deflate", "Authorization": authorization})
        response = connection.getresponse()
        response.read()
        print(response.getheader("Content-Encoding", "plain"))
    except OSError:
        connection.close()
        print("failed")
