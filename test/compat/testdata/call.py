"""One gRPC call: call.py ADDRESS AUTHORIZATION"""
import os
import sys

os.environ["GRPC_DNS_RESOLVER"] = "native"
import grpc

with open(os.environ["SSL_CERT_FILE"], "rb") as roots:
    channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials(roots.read()))
try:
    print(channel.unary_unary("/Test/Call")(b"", metadata=[("authorization", sys.argv[2])]))
except grpc.RpcError as error:
    # Most servers only record the request, and do not answer in gRPC.
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        raise
