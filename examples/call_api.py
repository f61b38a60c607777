"""POST each row of a CSV file to a JSON API, within the API's rate limit, and keep the answer beside it.

aiomr run examples/call_api.py rows.csv -o answers.jsonl --arg url=http://127.0.0.1:8000/score --arg rate=20

The rate holds over the whole cluster. A call that fails is tried again, and rows keep their order.
"""

import aiohttp


def pipeline(rows, url, rate=10):
    async def with_answer(path, row):
        async with aiohttp.request("POST", url, json=row, raise_for_status=True) as response:
            yield None, {**row, "answer": await response.json()}

    return rows.map(with_answer, rate_per_s=float(rate))
