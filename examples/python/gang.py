"""Starts three servers as one gang, asks each who it is, and frees them."""

import socket
import sys

import berth

WORKER = """
import os, socket
server = socket.create_server(("", int(os.environ["BERTH_PORT"])))
while True:
    with server.accept()[0] as peer:
        if peer.recv(1):
            peer.sendall(f"rank {os.environ['RANK']} of {os.environ['WORLD_SIZE']}".encode())
"""

client = berth.Client()
# On a cluster, add an image that has Python, and write python3 in place of sys.executable.
with client.gang(
    name="workers",
    command=[sys.executable, "-c", WORKER],
    replicas=3,
    cpu=0.25,
    port=0,
    time="10m",
    timeout=300,
) as gang:
    for rank in gang.job.ranks:
        with socket.create_connection((rank.address, rank.port)) as worker:
            worker.sendall(b"?")
            print(worker.makefile().read())

print("the job is", client.get(gang.job).state)
