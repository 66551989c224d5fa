"""Prints the fewest nanoseconds that a client spends in a full handshake, made in memory.

handshake.py VERSION NAME CERTIFICATE KEY
"""
import ssl
import sys
import time

version, name, certificate, key = sys.argv[1:]
clients = ssl.create_default_context()
servers = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
servers.load_cert_chain(certificate, key)
servers.maximum_version = int(version)


def step(end):
    try:
        end.do_handshake()
        return True
    except ssl.SSLWantReadError:
        return False


def handshake():
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = clients.wrap_bio(down, up, server_hostname=name)
    server = servers.wrap_bio(up, down, server_side=True)
    spent, done = 0, False
    while not done:
        start = time.perf_counter_ns()
        done = step(client)
        spent += time.perf_counter_ns() - start
        step(server)
    return spent


print(min(handshake() for _ in range(100)))
