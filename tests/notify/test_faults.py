"""One fault is one message, one more if it gets worse, and one when it ends."""

import pytest
from msgspec import structs

from collector.health.catalog import CONDITIONS, OUTAGES
from exporters.notify import outbox
from exporters.notify.notifier import Notifier
from exporters.notify.receivers import NotSent
from tests.support.programs import wait_for
from tests.ui.stage import DAY, START, Stage, fault, warning

FLEET = (("watched_fleet", "chat"),)


class Phone:
    url, name, is_down = "phone://", "phone-1", False

    def __init__(self):
        self.messages = []

    def send(self, message):
        if self.is_down:
            raise NotSent("it is off")
        self.messages.append(message)


class OnCall(Stage):
    def __init__(self, folder=None):
        self.phone = Phone()
        super().__init__(folder)

    def _open(self):
        super()._open()
        self.notifier = Notifier([self.phone], self.history, self.statuses.values, CONDITIONS, OUTAGES, "http://page")

    def look(self):
        while True:
            self.notifier.look()
            if not (busy := [each for each in self.notifier._deliveries.values() if not each.done()]):
                break
            wait_for(busy[0].done, interval=0.001)
        self.notifier._save()

    def hold(self, seconds, targets=("t",), labels=(), **holding):
        for _ in range(seconds // 10):
            self.now += 10
            for target in targets:
                self.judge(target, labels=labels, **holding)
            self.look()

    @property
    def titles(self):
        return [message.title for message in self.phone.messages]


def slow(stage, grade=fault):
    return grade("Slow", "Streams are slow.", stage.now)


def down(stage):
    return fault("Down", "It is down.", stage.now, "ProbesFailing")


def test_a_fault_is_told_when_it_opens_when_it_gets_worse_and_when_it_ends():
    stage = OnCall()
    mild, bad = slow(stage, warning), slow(stage)
    stage.hold(120, slow=mild)
    for holding in ({"slow": bad}, {"slow": mild}, {"slow": bad, "overloaded": fault("Queue", "", START)}):
        stage.hold(120, **holding)
    stage.hold(120)
    assert stage.titles == ["Warning: t: Slow", "Worse: t: Slow", "Resolved: t: Slow"]
    states = [(each.state, each.severity, each.start, each.end) for each in stage.phone.messages]
    assert states == [
        ("firing", "warning", START, None),
        ("firing", "page", START, None),
        ("resolved", "page", START, START + 490),
    ]
    assert len({each.id for each in stage.phone.messages}) == 1


def test_a_slow_server_that_goes_down_has_got_worse():
    stage = OnCall()
    stage.hold(3600, slow=slow(stage))
    stage.hold(120, probes_failing=down(stage))
    stage.hold(120)
    assert stage.titles == ["Fault: t: Slow", "Worse: t: Down", "Resolved: t: Down"]


@pytest.mark.parametrize(("labels", "subject"), [(FLEET, "500 replicas of chat"), ((), "500 servers")])
def test_500_replicas_are_one_message(labels, subject):
    stage, names = OnCall(), [f"chat/{number}" for number in range(500)]
    stage.judge(names[0], labels=labels)
    stage.statuses.update({name: structs.replace(stage.statuses[names[0]], name=name) for name in names})
    stage.history.follow(stage.statuses.values())
    outage = down(stage)
    for count in (100, 300, 500, 500, 500):
        stage.hold(10, names[:count], labels, probes_failing=outage)
    stage.hold(80, names, labels)
    assert stage.titles == [f"Fault: {subject}: Down", f"Resolved: {subject}: Down"]
    assert len(stage.phone.messages[0].text) < 1000


def test_a_fault_that_spreads_to_half_of_a_fleet_has_got_worse():
    stage, names = OnCall(), [f"chat/{number}" for number in range(8)]
    stage.hold(10, names, FLEET)
    for count in range(1, 9):
        stage.hold(60, names[:count], FLEET, slow=slow(stage))
    assert stage.titles == ["Fault: chat/0: Slow", "Worse: 4 replicas of chat: Slow"]


def test_a_fault_that_has_lasted_hides_no_new_one():
    stage = OnCall()
    lumps = warning("Lumps", "", START, "StreamsBuffered")
    stage.hold(10, ["chat/broken"], FLEET, slow=slow(stage))
    stage.hold(1200, buffered=lumps)
    for _ in range(2):
        stage.hold(60, probes_failing=down(stage), buffered=lumps)
        stage.hold(900, buffered=lumps)
    stage.hold(60, ["chat/other"], FLEET, slow=slow(stage))
    outage = ["Fault: t: Down", "Resolved: t: Down"]
    assert stage.titles == [
        "Fault: chat/broken: Slow",
        "Warning: t: Lumps",
        *outage,
        *outage,
        "Fault: chat/other: Slow",
    ]


def test_a_fault_that_comes_and_goes_is_one_and_a_server_that_loads_is_none():
    stage = OnCall()
    stage.hold(120, probes_failing=warning("Not yet", "", START, alert=None))
    for _ in range(5):
        stage.hold(40, stalled=fault("Stalled", "", stage.now))
        stage.hold(40)
    stage.hold(60)
    assert stage.titles == ["Fault: t: Stalled", "Resolved: t: Stalled"]


@pytest.mark.parametrize(("goes_on", "last"), [(True, "Resolved"), (False, "No longer seen")])
def test_a_restart_repeats_no_message_and_forgets_none(tmp_path, goes_on, last):
    stage = OnCall(tmp_path)
    holding = {"slow": slow(stage)}
    stage.hold(60, **holding)
    stage.restart(after=3600)
    stage.hold(60)
    stage.hold(60, **(holding if goes_on else {}))
    stage.hold(300)
    assert stage.titles == ["Fault: t: Slow", f"{last}: t: Slow"]


def test_a_receiver_that_is_down_gets_the_message_later_even_from_the_next_process(tmp_path):
    stage = OnCall(tmp_path)
    stage.phone.is_down, holding = True, {"slow": slow(stage)}
    stage.hold(1800, **holding)
    [status] = stage.notifier.receivers()
    assert (status.waiting, status.problem) == (1, "it is off") and 5 < status.failed < 20
    stage.restart()
    stage.phone.is_down = False
    stage.hold(20, **holding)
    assert stage.titles == ["Fault: t: Slow"]


def test_nobody_is_paged_for_a_fault_that_ended_while_the_receiver_was_down():
    stage = OnCall()
    stage.phone.is_down = True
    stage.hold(60, slow=slow(stage))
    stage.hold(120)
    stage.phone.is_down = False
    stage.hold(300)
    assert stage.titles == ["Resolved: t: Slow"]


def test_retries_are_bounded_in_number_and_in_time(monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_WAITING", 2)
    stage = OnCall()
    stage.phone.is_down = True
    for name in "abc":
        stage.hold(30, [name], slow=slow(stage))
    assert [(each.waiting, each.dropped) for each in stage.notifier.receivers()] == [(2, 1)]
    stage.now += DAY
    stage.look()
    stage.look()
    assert [(each.waiting, each.dropped) for each in stage.notifier.receivers()] == [(0, 3)]


def test_a_message_stands_by_itself_and_no_name_can_act_in_it():
    stage, name = OnCall(), "<!channel> @here [a](http://e.vil) &lt;@U1&gt; *b*"
    stage.request(tenant=name, outcome="timeout")
    stage.request(tenant="calm")
    why = {
        "cause": "rollout",
        "cause_title": "a rollout",
        "cause_evidence": "It is @everyone's.",
        "advice": "Roll back.",
    }
    stage.hold(30, slow=fault("Slow", f'It said "{name}\n# www.e.vil".', START, **why))
    [message] = stage.phone.messages
    assert message.text.splitlines() == [
        "Fault: t: Slow",
        "Server: t at http://llm.internal:8080",
        'What: It said "‹!channel› ＠here (a)(http(:)//e.vil) ＆lt;＠U1＆gt; ∗b∗ # www(.)e.vil".',
        "Since: 2027-01-15 08:00:00 UTC, 20 s ago.",
        "Likely cause: a rollout. It is ＠everyone's.",
        "Who is hurt: ‹!channel› ＠here (a)(http(:)//e.vil) ＆lt;＠U1＆gt; ∗b∗ (1 request, 1 failed), "
        "calm (1 request, mean latency 412 ms).",
        "What to do: Roll back.",
        f"Incident: http://page/#incident={stage.incidents()[0]['id']}",
    ]
    assert message.tenants[0].tenant == name
    assert len(message.body(400)) <= 400 and message.body(400).endswith(message.link)


def test_an_outage_after_a_long_stop_is_a_new_fault(tmp_path):
    stage = OnCall(tmp_path)
    stage.hold(60, probes_failing=down(stage))
    stage.restart(after=3 * DAY)
    stage.hold(120)
    stage.hold(600, probes_failing=down(stage))
    assert stage.titles == ["Fault: t: Down", "No longer seen: t: Down", "Fault: t: Down"]
    assert [each["start"] - START for each in stage.incidents()] == [0, 3 * DAY + 180]


def test_what_the_restarted_detector_never_confirmed_is_not_said_to_have_recovered(tmp_path):
    stage = OnCall(tmp_path)
    stage.hold(60, probes_failing=down(stage))
    stage.restart(after=600)
    stage.hold(150, probes_failing=fault("Down", "Checking.", START, "ProbesFailing", confirmed=False))
    stage.hold(120)
    assert stage.titles == ["Fault: t: Down", "No longer seen: t: Down"]


def test_a_message_that_waited_through_a_stop_pages_nobody_for_the_past(tmp_path):
    stage = OnCall(tmp_path)
    stage.phone.is_down = True
    stage.hold(60, probes_failing=down(stage))
    stage.restart(after=3 * DAY)
    stage.phone.is_down = False
    stage.hold(300)
    assert [each.state for each in stage.phone.messages] == ["resolved"]


def test_a_warning_that_outlasts_its_page_has_another_id():
    stage, lumps = OnCall(), warning("Lumps", "", START, "StreamsBuffered")
    stage.hold(60, buffered=lumps)
    stage.hold(60, buffered=lumps, probes_failing=down(stage))
    stage.phone.is_down = True
    stage.hold(120, buffered=lumps)
    stage.phone.is_down = False
    stage.hold(600, buffered=lumps)
    assert sorted(stage.titles[2:]) == ["Resolved: t: Down", "Warning: t: Lumps"]
    assert len({each.id for each in stage.phone.messages}) == 2
