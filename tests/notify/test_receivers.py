"""What reaches each kind of receiver, directly and through Alertmanager. Every one of them is on loopback."""

import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
import yaml
from apprise.plugins import pagerduty, slack
from msgspec import structs

from exporters.notify.message import Message
from exporters.notify.receivers import NotSent, Receiver
from tests.support.programs import free_port, program, serving, tokenpulse, wait_for
from tests.support.prometheus import is_ready
from tests.support.receiver import receiver
from tests.support.web import WEB

SECRET = "XXXXsecretXXXX"
WHAT = f"What: {'very ' * 400}slow."
FIRING = Message(
    state="firing",
    id="abc",
    severity="page",
    title="Fault: t: Slow",
    text=f"Fault: t: Slow\n{WHAT}\nIncident: http://page/#incident=abc",
    lines=(WHAT,),
    link="http://page/#incident=abc",
)


@pytest.mark.parametrize("url", [f"slack://T0/B0/{SECRET}", f"https://hooks.slack.com/services/T0/B0/{SECRET}"])
def test_slack_gets_the_title_and_the_text(monkeypatch, url):
    with receiver() as server:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", server.url)
        Receiver(url, 1).send(FIRING)
    [attachment] = server.bodies[0]["attachments"]
    assert attachment["title"] == FIRING.title
    assert attachment["text"].startswith("What: very") and attachment["text"].endswith(FIRING.link)


def test_pagerduty_closes_the_alert_that_it_opened_and_gets_the_link_within_its_limit(monkeypatch):
    with receiver() as server:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", server.url)
        pager = Receiver("pagerduty://routing@key", 1)
        pager.send(FIRING)
        pager.send(structs.replace(FIRING, state="resolved"))
    events = [(body["event_action"], body["dedup_key"]) for body in server.bodies]
    assert events == [("trigger", "tokenpulse-abc"), ("resolve", "tokenpulse-abc")]
    payload = server.bodies[0]["payload"]
    assert payload["severity"] == "critical" and payload["summary"].endswith(FIRING.link)


def test_a_plain_url_gets_the_text_and_not_its_lines():
    with receiver() as server:
        Receiver(server.url, 1).send(FIRING)
    assert server.bodies[0]["text"] == FIRING.text and "lines" not in server.bodies[0]


def test_a_message_that_was_saved_without_lines_is_still_sent_within_the_limit():
    body = structs.replace(FIRING, lines=()).body(400)
    assert len(body) <= 400 and "What: very" in body and body.endswith(FIRING.link)


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_failure_says_why_and_repeats_no_part_of_the_url(scheme):
    with receiver() as server:
        server.status = 500
        with pytest.raises(NotSent, match="500") as failure:
            Receiver(f"{scheme}://127.0.0.1:{server.server_port}/{SECRET}", 1).send(FIRING)
    assert SECRET not in str(failure.value)


def test_a_test_message_goes_to_each_url_of_a_file_and_a_variable(tmp_path):
    with receiver() as server:
        lines = ["# on call", f" {server.url}/{SECRET} ", "", f"json://127.0.0.1:{free_port()}/{SECRET}"]
        (tmp_path / "urls").write_text("\r\n".join(lines), encoding="utf-8-sig")
        variables = {"TOKENPULSE_NOTIFY": f"json://127.0.0.1:{server.server_port}"}
        result = tokenpulse("run", server.url, "--notify-file", tmp_path / "urls", "--test-notify", env=variables)
    assert (result.returncode, result.stdout) == (1, "json-1: sent\nwebhook-2: sent\n")
    assert "json-3: not sent" in result.stderr and SECRET not in result.stderr
    assert "no reason" not in result.stderr
    assert [body["title"] for body in server.bodies] == ["Test: tokenpulse can reach you"] * 2


@pytest.mark.parametrize("command", [("run", "127.0.0.1:1", "--check-config"), ("init", "stack")])
@pytest.mark.parametrize("url", [SECRET, f"slak://{SECRET}", f"http:///{SECRET}"])
def test_a_bad_url_is_refused_without_being_repeated(tmp_path, command, url):
    result = tokenpulse(*command, "--notify", url, cwd=tmp_path)
    assert result.returncode == 2 and "--notify" in result.stderr and SECRET not in result.stderr
    assert list(tmp_path.iterdir()) == []


def initialised(folder, *urls):
    result = tokenpulse("init", folder, *(f"--notify={url}" for url in urls))
    assert result.returncode == 0 and SECRET not in result.stdout + result.stderr, result.stderr
    return folder / "alertmanager/alertmanager.yml"


@pytest.mark.integration
def test_init_gives_alertmanager_each_kind_that_it_has_in_a_private_file(tmp_path):
    urls = [
        f"slack://T0/B0/{SECRET}/#ops",
        "slack://xoxb-1-2-abc/#ops",
        f"pagerduty://{SECRET}@key",
        f"opsgenie://{SECRET}",
        f"mailtos://me:{SECRET}@example.com?to=you@example.com&cc=her@example.com",
        f"discord://123/{SECRET}",
        f"tgram://123:{SECRET}/-100",
        f"https://example.com/{SECRET}",
    ]
    path = initialised(tmp_path, *urls)
    subprocess.run([program("amtool"), "check-config", path], check=True)
    page, ticket = yaml.safe_load(path.read_text())["receivers"]
    assert page | {"name": "ticket"} == ticket and len(page) == 8
    assert page["slack_configs"][0]["api_url"] == f"https://hooks.slack.com/services/T0/B0/{SECRET}"
    assert page["email_configs"][0]["to"] == "you@example.com, her@example.com"
    assert path.stat().st_mode & 0o077 == 0
    assert "has no such receiver" in tokenpulse("init", tmp_path / "other", "--notify", "gotify://host/token").stderr


@pytest.mark.integration
def test_alertmanager_tells_slack_the_same_facts_once_for_a_whole_fleet(tmp_path):
    annotations = {
        "summary": "Generation has stalled",
        "description": "It is stuck. Likely cause: rollout.",
        "server": "http://llm.internal:8080",
        "since": "2027-01-15 08:00:00 UTC",
        "users": "In the last 5 minutes: <!channel> @here sent 9 and 4 failed.",
        "action": "Restart it.",
        "incident": "http://page/#incident=abc",
    }
    labels = {"job": "llm", "alertname": "GenerationStalled", "severity": "critical", "watched_fleet": "chat"}
    alerts = [{"labels": labels | {"target": f"chat/{number:03}"}, "annotations": annotations} for number in range(500)]
    with ExitStack() as stack:
        server, address = stack.enter_context(receiver()), f"127.0.0.1:{free_port()}"
        path = initialised(tmp_path, f"slack://T0/B0/{SECRET}")
        text = path.read_text().replace("https://hooks.slack.com", server.url)
        path.write_text(
            text.replace("group_wait: 30s", "group_wait: 2s").replace("group_interval: 5m", "group_interval: 1s")
        )
        flags = [f"--config.file={path}", f"--storage.path={tmp_path}", f"--web.listen-address={address}"]
        command = [program("prometheus-alertmanager", "alertmanager"), *flags, "--cluster.listen-address="]
        stack.enter_context(serving(command, tmp_path / "log", lambda: is_ready(f"http://{address}")))

        def told(title):
            return wait_for(
                lambda: [each for body in server.bodies for each in body["attachments"] if title in each["title"]]
            )

        WEB.post(f"http://{address}/api/v2/alerts", json=alerts).raise_for_status()
        [firing] = told("Fault: chat: Generation has stalled (500 alerts)")
        ended = {"endsAt": datetime.now(UTC).isoformat()}
        WEB.post(f"http://{address}/api/v2/alerts", json=[alert | ended for alert in alerts]).raise_for_status()
        told("Resolved: chat: Generation has stalled")
    assert firing["text"].splitlines()[:6] == [
        "Server: chat/000 at http://llm.internal:8080",
        "What: It is stuck. Likely cause: rollout.",
        "Since: 2027-01-15 08:00:00 UTC",
        "Who is hurt: In the last 5 minutes: ‹!channel› ＠here sent 9 and 4 failed.",
        "What to do: Restart it.",
        "Incident: http://page/#incident=abc",
    ]
    assert firing["text"].endswith("These are 2 of 500 alerts.")
