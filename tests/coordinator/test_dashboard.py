"""The dashboard, in Chromium. With AIOMR_TEST_SCREENSHOTS naming a folder, it saves pictures there."""

import asyncio
import os
import re
import shutil

import pytest

from aiomr.protocol.sync import Report
from tests.coordinator.rig import TOKEN, done, one_stage
from tests.coordinator.web import Api

pytestmark = pytest.mark.service

MARKUP = "<img src=x onerror=alert(1)>"

# The first attempt at one task stalls, and the first at another fails. The gate holds back the end.
PAGE_VIEWS = """
import os, time, aiomr

def parse(shard, line):
    task = aiomr.task()
    if line == "shard 5" and task.attempt == 0:
        print("reading", line, "from a slow disk", flush=True)
        time.sleep(600)
    time.sleep(0.25 + shard % 3 / 30)
    if line == "shard 10" and task.attempt == 0:
        raise ConnectionError("the geo service hung up")
    for n in range(1, 3000):
        yield f"/docs/page-{3000 // n}", 1
    aiomr.increment("page views", 2999)
    aiomr.increment("robots", shard)

def total(page, ones):
    while not os.path.exists(gate):
        time.sleep(0.01)
    time.sleep(0.005)
    return len(ones)

def pipeline(records, gate_path):
    global gate
    gate = gate_path
    shards = aiomr.from_items([f"shard {n}" for n in range(24)], splits=24)
    return shards.map(parse).reduce(total, partitions=4)
"""


def is_trouble(line):
    """Such as a breach of the content security policy. A refused request is for the page to handle."""
    return line.type in ("error", "warning") and "Failed to load resource" not in line.text


@pytest.fixture
async def page():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1200, "height": 800})
        troubles, page.requested = [], []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda line: is_trouble(line) and troubles.append(line.text))
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else troubles.append(box.message))
        yield page
        await browser.close()
        assert troubles == []


async def shows(page, selector, text):
    from playwright.async_api import expect

    await expect(page.locator(selector).filter(has_text=text).first).to_be_visible()


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Sign in").click()


async def look_over(page, name):
    """Nothing overflows the window, wide or narrow."""
    for shape, width in ("narrow", 390), ("wide", 1200):
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width
        for scheme in ("dark", "light") if (folder := os.environ.get("AIOMR_TEST_SCREENSHOTS")) else ():
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=f"{folder}/{name}-{shape}-{scheme}.png", full_page=True)


async def test_following_a_job_with_a_straggler_and_a_failure_and_cancelling_another(page, servers, tmp_path):
    api, gate = Api(servers.start(workers=2, slots=2)), tmp_path / "gate"
    job = api.submit(PAGE_VIEWS, pairs=[], args={"gate_path": str(gate)}, options={"name": "page_views.py"})
    await page.goto(f"{api.url}/#/jobs/{job}")
    await sign_in(page, "wrong")
    await shows(page, "[role=alert]", "not this cluster's token")
    await look_over(page, "sign-in")
    await sign_in(page, api.token)
    await shows(page, ".state", "running")
    await shows(page, ".legend", "straggler")
    gate.touch()
    await shows(page, ".state", "succeeded")
    for kind in "straggler", "backup", "failed":
        await shows(page, ".legend", re.compile(rf"\d+ {kind}"))
    await shows(page, "tr", re.compile(r"page views\s*71,976"))
    await shows(page, "td", "'/docs/page-1'")
    await shows(page, "pre", "from a slow disk")
    await look_over(page, "succeeded")

    source = "import time\ndef mapper(key, value): time.sleep(600)"
    endless = api.submit(source, pairs=[[1, 2]], options={"name": "endless.py"})
    await page.get_by_role("link", name="Jobs").click()
    await shows(page, "tr", "endless.py")
    await look_over(page, "jobs")
    await page.get_by_role("link", name="Workers").click()
    await shows(page, "tr", "w1")
    await look_over(page, "workers")
    await page.go_back()
    await page.get_by_role("link", name="endless.py").click()
    await page.get_by_role("button", name="Cancel job").click()
    await shows(page, ".state", "cancelled")
    assert api.ended(endless)["state"] == "cancelled"

    stored = await page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")
    assert api.token not in stored + page.url + "".join(page.requested)
    assert all(url.startswith(api.url) for url in page.requested)


async def test_a_ticket_signs_in_once_and_users_text_stays_text(page, cluster):
    api = Api(cluster)
    source = f"""
import aiomr
def mapper(key, text):
    print(text)
    if key == 0:
        raise ValueError(text)
    aiomr.increment(text, 2**60 + 1)
    yield text, 1
def reducer(text, ones):
    raise KeyError({MARKUP!r} + "x" * 300)
"""
    options = {"name": MARKUP, "retries": 0, "skip_bad_records": 1, "partitions": 1}
    job = api.run(source, pairs=[[0, MARKUP], [1, MARKUP], [2, "other"]], options=options)["id"]
    link = f"{api.url}/#/jobs/{job}?ticket={api.call('POST', '/v1/tickets', status=201)['ticket']}"
    await page.goto(link)
    for place in "h1", ".error pre", "td.mono", "td.text", ".scroll pre":
        await shows(page, place, MARKUP)
    await shows(page, "td", f"{2**60 + 1:,}")
    assert await page.locator("img").count() == 0 and "ticket" not in page.url
    await look_over(page, "failed")

    api.call("DELETE", f"/v1/jobs/{job}", status=204)
    await page.reload()
    await shows(page, "[role=alert]", "there is no job")
    await page.get_by_role("button", name="Sign out").click()
    await page.goto(link)
    await shows(page, "[role=alert]", "has been used")


async def test_a_job_of_100_000_tasks_makes_a_small_page(page, rig):
    workers = [await rig.worker(f"node-{n}", slots=20) for n in range(50)]
    job = await rig.submit()
    await asyncio.gather(*[worker.sync() for worker in workers])
    await next(worker for worker in workers if worker.assignments).plan(one_stage(100_000, "nothing"))
    while rig.core.state(job) == "running":
        for worker in workers:
            held, worker.assignments = worker.assignments, []
            await worker.sync(reports=[Report(assignment.id, done()) for assignment in held])
    await page.goto(f"{rig.server.url}/#/jobs/{job}")
    await sign_in(page, TOKEN)
    await shows(page, "td", "100,000 / 100,000")
    await shows(page, ".legend", "of 100,001 attempts")
    assert await page.locator("*").count() < 200 and len(page.requested) < 20
    await look_over(page, "large")
