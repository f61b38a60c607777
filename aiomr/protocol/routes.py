"""The coordinator's routes for aiomr's own workers and clients. The public JSON API is under /v1.

Bodies are msgpack (`msgspec.msgpack`) unless they are blobs or frames. Errors are problem details, as in
the public API. Every request carries the token, and `PROTOCOL_HEADER`.
"""

PROTOCOL_HEADER = "Aiomr-Protocol"

# Workers
SYNC = "/rpc/sync"  # POST Sync -> Orders
BLOB = "/rpc/jobs/{job}/blobs/{name}"  # GET -> bytes
HOLDING = "/rpc/jobs/{job}/stages/{stage}/holdings/{worker}"  # GET -> Holding, as it is now
PERMITS = "/rpc/permits"  # POST WantPermits -> Permits

# Clients
SUBMIT = "/rpc/jobs"  # POST tuple[Submission, dict[BlobName, bytes]] -> JobView, once it is journalled
# GET -> the frames of the job's kept records, in order, then END_FRAME. A frame whose header is
# {"error": text} says why the rest cannot be had.
RESULT = "/rpc/jobs/{job}/result"
ASSIGNMENT = "/rpc/jobs/{job}/tasks/{task}"  # GET -> an Assignment to replay the task named like "map-12"

# On a worker: GET -> the frames of one whole output, without its index. 404 if it is missing or damaged.
OUTPUT = "/rpc/outputs/{attempt}"
