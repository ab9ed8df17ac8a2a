"""Reads a data set that is already in /dev/shm, through writable mappings, one shard at a time."""

import mmap
import os
import time

shards = [f"/dev/shm/shard{number}" for number in range(600)]
for shard in shards:
    with open(shard, "wb") as file:
        file.write(bytes(128 << 10))
time.sleep(1.1)
print(flush=True)
while True:
    for shard in shards:
        descriptor = os.open(shard, os.O_RDWR | os.O_CREAT)
        with mmap.mmap(descriptor, 0) as mapped:
            mapped.find(b"x")
        os.close(descriptor)
        time.sleep(0.02)
