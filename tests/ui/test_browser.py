"""The web UI in real Chromium."""

import re

import pytest
from msgspec import structs
from playwright.sync_api import expect, sync_playwright

from collector.cli.period import history_in
from collector.data.verdict import Readings
from collector.health.catalog import CONDITIONS
from collector.health.detector import Detector
from collector.history.past import Period
from exporters.prometheus.endpoint import MetricsEndpoint
from exporters.report.period import report
from exporters.web.server import SidecarView, serving
from tests.history import fixture
from tests.support import programs
from tests.support.bench import bench
from tests.support.programs import free_port, program
from tests.support.recordings import PACE
from tests.support.sidecar import QUICK, get, sidecar
from tests.support.simulator import FAST, simulator
from tests.ui.stage import DAY, HEALTHY, START, Stage, fault

pytestmark = pytest.mark.integration
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SLOW = fault("Generation is slower than usual", "Streams get 20 tokens/s where 60 is usual.", START + 125)
DROP = {"slow": SLOW, "readings": Readings(speed=20, expected_speed=60)}
GPUS = ("--gpu-metrics-url", "/gpu/metrics", "--gpu", "gpu=[23]")
TOO_WIDE = """[...document.querySelectorAll('html, .scroll, td')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 80))"""
HOLD_THE_HISTORY = """() => {
    const ask = fetch, released = new Promise(resolve => window.release = resolve);
    window.fetch = async (url, options) => (url.startsWith('api/past') && await released, ask(url, options));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Whatever else a test expects, it expects no script error, no breach of the policy, and no other host."""
    complaints = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "console", lambda line: re.search("Policy|Trusted|attribute", line.text) and complaints.append(line.text)
        )
        page.on("request", lambda request: "//127.0.0.1:" in request.url or complaints.append(request.url))
        yield page
    assert complaints == []


def served(stage, port=0):
    view = SidecarView(statuses=lambda: list(stage.statuses.values()), history=stage.history, live=stage.live)
    return serving(("127.0.0.1", port), MetricsEndpoint().registry, view)


@pytest.fixture
def stage():
    stage = Stage()
    stage.play(120)
    with served(stage) as url:
        stage.url = url.removesuffix("metrics")
        yield stage


def test_one_command_gives_a_verdict_phases_and_what_is_missing(page, tmp_path):
    with simulator(*FAST) as server, sidecar(tmp_path, server.url, *QUICK, *GPUS) as running:
        page.goto(running.url)
        expect(page.locator("#headline")).to_contain_text("its speed cannot be judged yet")
        expect(page.locator("#chart-phases .legend")).to_contain_text(re.compile(r"inference [\d.]+ ms"))
        expect(page.locator("#advice")).to_contain_text("--tap HOST:PORT")
        expect(page.locator("#conditions dt")).to_have_count(len(CONDITIONS))
        expect(page.locator("#gpus tbody tr")).to_have_count(2)
        expect(page.locator("#gpu-energy")).to_contain_text(re.compile(r"[\d.]+ joules a token"))
        server.faults(error_after_tokens=1, gpu_metrics="error")
        expect(page.locator("#gpus")).to_contain_text("answered HTTP 500")
        expect(page.locator("#evidence")).to_contain_text("The last probe failed")


def test_a_dead_server_shows_its_cause_and_no_zero(page, tmp_path):
    with sidecar(tmp_path, f"http://127.0.0.1:{free_port()}", *QUICK) as running:
        page.goto(running.url)
        expect(page.locator("#evidence")).to_contain_text("connection refused")
        expect(page.locator("#chart-errors .legend")).to_contain_text("100%")
        expect(page.locator("#chart-speed .plot, #chart-load .plot, #chart-phases .plot")).to_have_count(0)
        expect(page.locator("#target [data-level=ok]")).to_have_count(0)


def test_with_no_data_it_says_what_it_waits_for(page):
    stage = Stage()
    detector = Detector(PACE)
    detector.advance(START)
    stage.show(detector.verdict())
    with served(stage) as url:
        page.goto(url.removesuffix("metrics"))
        expect(page.locator("#headline")).to_contain_text("Waiting for an answer")
        expect(page.locator("#requests")).to_have_text("None has ended in this period.")


def test_an_incident_appears_by_itself_on_every_chart_and_links_to_the_runbook(page, stage):
    page.goto(stage.url)
    expect(page.locator("#headline")).to_contain_text("No fault found")
    stage.play(120, {**HEALTHY, "inference": 1.2}, **DROP)
    expect(page.locator("#headline")).to_have_text("✖ Fault Generation is slower than usual")
    expect(page).to_have_title(re.compile("Fault"))
    expect(page.locator("#incidents")).to_contain_text("since 08:02:05, still open")
    expect(page.locator(".band")).to_have_count(3)
    expect(page.locator(".plot")).to_have_count(3)
    page.get_by_role("link", name="Runbook: ").click()
    expect(page.locator(":target")).to_have_text("TokenThroughputDrop")


def test_the_keyboard_reads_the_charts_and_opens_a_waterfall(page, stage):
    stage.now += 10
    stage.request({"queue": 3.0, "inference": 1.0})
    page.goto(stage.url)
    expect(page.locator("#chart-phases .legend")).to_contain_text("queue 3 s")
    page.locator("#later").focus()
    for key in ("Tab", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#chart-phases")).to_contain_text(re.compile("at 08:02:00.*queue 10 ms"))
    page.locator("#set").focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").get_by_role("row", name="queue")).to_contain_text("3 s75%")
    page.keyboard.press("Escape")
    expect(page.locator("#requests button").first).to_be_focused()


def test_requests_are_shown_by_tenant_and_by_set_and_their_text_stays_text(page, stage):
    markup = "<img src=x onerror=alert(1)>"
    stage.judge(model=markup)
    stage.request(tenant=markup, outcome="server_error", error=markup, status=503)
    stage.request({"inference": 9.0}, "search")
    stage.request(tenant="search")
    page.goto(stage.url)
    rows = page.locator("#requests tbody tr")
    expect(rows).to_have_count(3)
    page.locator("#tenant").select_option("search")
    page.locator("#set").select_option("slowest")
    expect(page).to_have_url(re.compile("#tenant=search&set=slowest$"))
    expect(rows).to_have_count(2)
    expect(rows.first).to_contain_text("9 s")
    page.locator("#tenant").select_option("")
    page.locator("#set").select_option("failed")
    expect(rows).to_have_count(1)
    rows.click()
    expect(page.get_by_role("dialog")).to_contain_text(f"server error (503): {markup}")
    expect(page.locator("#target-server")).to_contain_text(markup)
    expect(page.locator("img")).to_have_count(1)


def test_among_200_targets_the_worst_is_first_and_a_filter_finds_any(page, stage):
    for number in range(199):
        stage.judge(f"pod #{number:03}", labels=(("zone", f"z{number % 50}"),), **(DROP if number == 150 else {}))
    page.goto(stage.url)
    links = page.locator("#targets a")
    expect(links).to_have_count(200)
    expect(links.first).to_contain_text(re.compile("Fault.*pod #150"))
    page.get_by_label("Filter").fill("zone=z17")
    expect(links).to_contain_text(["zone=z17"] * 4)
    expect(page.locator("#fleet-title")).to_have_text("4 of 200 targets")
    for text, count in [("zone=z1", 4), ("fault", 1), ("ok zone=z0", 3)]:
        page.get_by_label("Filter").fill(text)
        expect(links).to_have_count(count)
    page.reload()
    expect(links).to_have_count(3)
    page.get_by_label("Filter").fill("#04")
    expect(page.locator("#fleet-title")).to_have_text("10 of 200 targets")
    links.last.click()
    expect(page.locator("#target-name")).to_have_text("pod #049")
    expect(page.locator("#target-labels")).to_have_text("zone=z49")
    page.get_by_role("link", name="All 200 targets").click()
    expect(links).to_have_count(10)
    page.get_by_label("Filter").fill("")
    links.nth(120).click()
    expect(page.locator("#target-name")).to_have_text("pod #119")
    page.go_back()
    expect(links.nth(120)).to_be_focused()
    expect(links.nth(120)).to_be_in_viewport()


def test_a_history_that_comes_late_leaves_the_viewer_typing(page, stage):
    stage.judge("pod 2")
    page.goto(f"{stage.url}#target=t")
    expect(page.locator("#chart-phases .plot")).to_be_visible()
    page.evaluate(HOLD_THE_HISTORY)
    page.get_by_role("link", name="All 2 targets").click()
    page.get_by_label("Filter").click()
    page.keyboard.type("po")
    page.evaluate("release()")
    expect(page.locator("#incidents")).to_be_visible()
    page.keyboard.type("d 2")
    assert page.get_by_label("Filter").input_value() == "pod 2"


def test_the_last_replica_may_leave_while_its_charts_are_read(page, stage):
    page.goto(f"{stage.url}#target=t")
    page.locator("#chart-phases .plot").hover()
    page.locator("#charts").focus()
    stage.live.note = lambda: "chat: nothing is watched"
    stage.remove("t")
    expect(page).to_have_title("Not watched · t · tokenpulse")
    page.mouse.move(0, 0)
    expect(page.locator("#verdict")).to_contain_text("It left at 08:02:00. Its last verdict was ✔ OK")
    expect(page.locator("#chart-phases .plot")).to_be_visible()
    page.get_by_role("link", name="All 0 targets").click()
    expect(page.locator("#note")).to_have_text("chat: nothing is watched")
    expect(page.locator("#targets")).to_have_text("Nothing is watched.")
    expect(page.locator("#events")).to_contain_text("t: It left with no fault found.")
    expect(page.locator("#lost")).to_be_hidden()


def test_it_says_when_it_has_lost_the_sidecar_and_recovers(page):
    stage, port = Stage(), free_port()
    stage.play(60)
    with served(stage, port):
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#headline")).to_contain_text("OK")
    expect(page.locator("#lost")).to_contain_text("What you see is from 08:01:00 UTC")
    expect(page).to_have_title(re.compile("No contact"))
    expect(page.locator("#verdict")).to_have_css("border-top-style", "dashed")
    expect(page.locator("#verdict")).to_have_css("display", "block")
    with served(stage, port):
        expect(page.locator("#lost")).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(page, stage, scheme):
    stage.play(60, **DROP)
    stage.request(tenant="w" * 64)
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme=scheme)
    page.goto(stage.url)
    expect(page.locator("#requests tbody tr")).to_have_count(1)
    assert page.evaluate(TOO_WIDE) == []
    assert page.get_by_role("link", name="Metrics").bounding_box()["height"] >= 44
    expect(page.locator("body")).to_have_css("color", "rgb(26, 29, 33)" if scheme == "light" else "rgb(232, 234, 237)")
    page.get_by_role("link", name="This incident").click()
    expect(page.locator("#tenants-title")).to_have_text("Who was hurt")
    assert page.evaluate(TOO_WIDE) == []
    page.goto(f"{stage.url}runbook")
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360


def test_it_works_under_a_path_prefix_behind_nginx(page, stage, tmp_path):
    port = free_port()
    folders = "".join(f"{name}_temp_path {tmp_path}; " for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{port}; location /tokenpulse/ {{ proxy_pass {stage.url}; }} }}"
    text = (
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders}{server} }}"
    )
    (tmp_path / "nginx.conf").write_text(text)
    command = [program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]
    url = f"http://127.0.0.1:{port}/tokenpulse"
    with programs.serving(command, tmp_path / "nginx.log", lambda: get(f"{url}/")):
        page.goto(url)
        expect(page.locator("#chart-phases .plot")).to_be_visible()
        page.get_by_role("link", name="Runbook", exact=True).click()
        expect(page.locator("h1")).to_have_text("Runbook")


def test_a_cause_has_its_advice_and_links_to_the_runbook(page, stage):
    stage.play(60, slow=structs.replace(SLOW, cause="rollout", cause_title="a rollout", advice="Roll it back."))
    page.goto(stage.url)
    expect(page.locator("#evidence")).to_contain_text("Likely cause: a rollout. Roll it back.")
    page.get_by_role("link", name="a rollout").click()
    expect(page.locator("h3:target")).to_have_text("rollout")


def test_the_morning_after_has_the_incident_its_victims_and_their_requests(page, stage):
    stage.play(60, **DROP)
    stage.request(None, "victim", outcome="timeout", duration_seconds=8.85, trace_id="ab" * 16)
    stage.play(60, slow=structs.replace(SLOW, recovering_since=stage.now), readings=Readings(speed_ratio=0.4))
    page.goto(stage.url)
    expect(page.locator("#headline")).to_contain_text("and is recovering")
    stage.play(10)
    stage.now += DAY
    stage.play(10)
    page.reload()
    expect(page.locator("#headline")).to_contain_text("No fault found")
    page.locator("#earlier-incidents a").click()
    expect(page).to_have_url(re.compile(f"#incident={stage.incidents()[0]['id']}$"))
    expect(page.locator("#evidence")).to_contain_text("2027-01-15 08:03:00 UTC, after 55 s. It has recovered.")
    expect(page.locator("#evidence")).to_contain_text("At worst, streams got 40% of the usual speed.")
    expect(page.locator("#tenants")).to_contain_text("victim")
    page.locator("#set").select_option("slowest")
    page.locator("#requests button").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("waiting for a first token8.85 s"))
    page.get_by_role("link", name="ab" * 16).click()
    expect(page.locator("#requests-title")).to_have_text(f"Trace {'ab' * 16}")
    page.get_by_label("Find a request").fill(f"00-{'cd' * 16}-{'1' * 16}-01")
    page.keyboard.press("Enter")
    expect(page.locator("#requests")).to_contain_text("No request that is kept has this trace id")
    page.goto(f"{stage.url}#incident=gone")
    expect(page.locator("#no-past")).to_contain_text("has no such incident")


def test_the_period_is_in_the_address(page, stage):
    stage.request(tenant="early")
    stage.now += 2 * DAY
    stage.request(tenant="late")
    page.goto(stage.url)
    names = page.locator("#tenants td.name")
    expect(names).to_have_text(["late"])
    page.locator("#period").select_option(label="Last 7 d")
    expect(page).to_have_url(re.compile("#seconds=604800$"))
    expect(names).to_have_text(["early", "late"])
    page.goto(f"{stage.url}#from=2027-01-15T09:00+01:00&to=2027-01-15T08:30")
    expect(names).to_have_text(["early"])
    expect(page.locator("#from")).to_have_value("2027-01-15T08:00")
    page.get_by_role("button", name="Later").click()
    expect(page).to_have_url(re.compile("#from=2027-01-15T08:30:00Z&to=2027-01-15T09:00:00Z$"))
    expect(page.locator("#tenants-section")).to_be_hidden()


def test_a_refresh_loses_neither_a_click_nor_a_selection(page, stage):
    stage.play(60, **DROP)
    page.goto(stage.url)
    sentence = page.locator("#evidence p").first
    sentence.select_text()
    page.get_by_role("link", name="This incident").evaluate("link => window.kept = link")
    stage.play(60, slow=structs.replace(SLOW, summary="It is another sentence."))
    expect(page.locator("#evidence")).to_contain_text("It began 1 min 55 s ago")
    assert page.evaluate("[getSelection().toString().trim(), window.kept.isConnected]") == [SLOW.summary, True]
    page.evaluate("getSelection().removeAllRanges()")
    expect(sentence).to_have_text("It is another sentence.")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The load test has failures, objectives and costs, so that its tables are at their widest."""
    folder = tmp_path_factory.mktemp("reports")
    fixture.write(folder, ("w" * 64, "search"))
    with history_in(folder) as past:
        period = report.as_html(past, report.gather(past, Period(START, START + 1200)), START + 1200)
    load = ("--concurrency", "1,2,8", "--requests", 24, "--output-tokens", 4, "--hourly-cost", 2)
    with simulator(*FAST, "--max-concurrent-requests", 2) as server:
        run = bench(folder, server.url, *load, "--slo", "ttft.p90<1s", "--slo", "errors<1%", code=None).folder
    programs.tokenpulse("compare", run, run, "--out", folder / "both.html")
    pages = {"load test": run / "report.html", "comparison": folder / "both.html"}
    return {"period": period, **{kind: path.read_text() for kind, path in pages.items()}}


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("screen", 1000), ("print", 718)])
@pytest.mark.parametrize("kind", ["period", "load test", "comparison"])
def test_a_report_fits_a_phone_and_a_sheet_of_paper(browser, reports, kind, media, width):
    html = reports[kind]
    with browser.new_context(viewport={"width": width, "height": 900}) as context:
        page = context.new_page()
        page.emulate_media(media=media)
        page.set_content(html)
        assert page.evaluate(TOO_WIDE) == []
        assert min(page.locator("svg text").evaluate_all("all => all.map(e => e.getBoundingClientRect().height)")) >= 9
