"""Gangs, order, backfill, topology and preemption."""

from datetime import UTC, datetime

from harness.scene import Scene

RACK = "example.test/rack"


def _full_nodes(s: Scene, names, gpus=8):
    for name in names:
        s.node(name, gpus=gpus)
        s.running(f"busy-{name}", on=name, gpus=gpus)
    s.settle()


def all_or_nothing(s: Scene):
    s.node("a", gpus=8)
    _full_nodes(s, "b")
    gang = s.gang("g", 2, gpus=8)
    s.waits(*gang)
    s.finish("busy-b")
    s.lands(*gang)


def interleaved_gangs_do_not_deadlock(s: Scene):
    for name in "abcd":
        s.node(name, gpus=8)
    s.group("x", 4)
    s.group("y", 4)
    s.settle()
    x, y = zip(
        *[(s.member("x", i, gpus=8), s.member("y", i, gpus=8)) for i in range(4)], strict=True
    )
    s.until(lambda: s.where(x[0]) or s.where(y[0]), "a gang to be bound")
    first, second = (x, y) if s.where(x[0]) else (y, x)
    s.lands(*first)
    s.waits(*second)
    s.finish(*first)
    s.lands(*second)


def pods_may_come_before_their_group(s: Scene):
    s.node("a")
    early = [s.member("g", 0), s.member("g", 1)]
    s.waits(*early)
    s.group("g", 3)
    s.waits(*early)
    s.lands(*early, s.member("g", 2))


def members_beyond_the_minimum_are_optional(s: Scene):
    s.node("a", gpus=3)
    s.group("g", 2)
    s.settle()
    members = [s.member("g", i, gpus=1) for i in range(5)]
    s.until(lambda: sum(bool(s.where(m)) for m in members) == 3, "3 of 5 to be bound")


def unequal_members_find_their_nodes(s: Scene):
    s.node("a", cpu="53")
    s.node("b", cpu="31")
    s.group("g", 3)
    s.settle()
    s.lands(*[s.member("g", i, cpu=cpu) for i, cpu in enumerate(("3", "30", "50"))])


def a_hopeless_gang_holds_nothing(s: Scene):
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    gang = s.gang("g", 3, gpus=8)
    s.settle()
    s.pod("small", gpus=8)
    s.lands("small")
    s.waits(*gang)


def every_member_signals_the_autoscaler(s: Scene):
    def flagged(name):
        return any(
            c.get("reason") == "Unschedulable" for c in s.get(name)["status"].get("conditions", [])
        )

    s.node("a", gpus=8)
    gang = s.gang("g", 2, gpus=8)
    s.until(lambda: all(map(flagged, gang)), "every member to be Unschedulable")
    s.node("b", gpus=8)
    s.lands(*gang)


def priority_then_age(s: Scene):
    s.node("a", gpus=8)
    s.running("busy", on="a", gpus=8, priorityClassName="high")
    s.settle()
    for name, priority in (("z-old", "low"), ("a-new", "low"), ("urgent", "mid")):
        s.pod(name, gpus=8, priorityClassName=priority)
        s.settle()
    for done, following in (("busy", "urgent"), ("urgent", "z-old"), ("z-old", "a-new")):
        s.finish(done)
        s.lands(following)


def a_big_job_is_not_starved(s: Scene):
    s.node("a", gpus=8)
    s.running("first", on="a", gpus=4)
    s.settle()
    s.pod("big", gpus=8)
    s.settle()
    s.pod("later", gpus=4)
    s.waits("later")
    s.finish("first")
    s.lands("big")


def short_jobs_backfill(s: Scene):
    s.node("a", gpus=8)
    s.running("first", on="a", gpus=4, activeDeadlineSeconds=3600)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    s.cluster.call("PATCH", f"{s.pods_path}/first/status", {"status": {"startTime": now}})
    s.settle()
    s.pod("big", gpus=8)
    s.settle()
    s.pod("long", gpus=2, activeDeadlineSeconds=7200)
    s.pod("short", gpus=2, activeDeadlineSeconds=600)
    s.lands("short")
    s.waits("long")


def small_pods_keep_whole_nodes_free(s: Scene):
    for name in "abcd":
        s.node(name, cpu="64", memory="512Gi", gpus=8)
    s.settle()
    for i in range(8):
        s.pod(f"p{i}", gpus=1)
        s.lands(f"p{i}")
    s.lands(*s.gang("g", 3, gpus=8))


def required_topology(s: Scene):
    for name, rack in (("a", "r1"), ("b", "r1"), ("c", "r2"), ("d", "r2"), ("e", "r3")):
        s.node(name, gpus=8, labels={RACK: rack})
    s.running("busy-a", on="a", gpus=8)
    s.running("busy-c", on="c", gpus=8)
    s.settle()
    gang = s.gang("g", 2, gpus=8, annotations={"berth.dev/topology-required": RACK})
    s.waits(*gang)
    s.finish("busy-c")
    assert sorted(s.lands(*gang)) == ["c", "d"], "the gang left its rack"


def preferred_topology_takes_the_tightest_domain(s: Scene):
    for name, rack in (
        ("a", "r1"),
        ("b", "r2"),
        ("c", "r1"),
        ("d", "r3"),
        ("e", "r1"),
        ("f", "r3"),
    ):
        s.node(name, gpus=8, labels={RACK: rack})
    s.settle()
    wish = {"berth.dev/topology-preferred": RACK}
    assert sorted(s.lands(*s.gang("two", 2, gpus=8, annotations=wish))) == ["d", "f"], (
        "expected the two-node rack"
    )
    s.lands(*s.gang("four", 4, gpus=8, annotations=wish))


def free_and_freed_room_form_one_plan(s: Scene):
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    s.running("cheap", on="b", gpus=8, priorityClassName="low")
    s.settle()
    gang = s.gang("g", 2, gpus=8, priorityClassName="high")
    s.evicted("cheap")
    s.waits(*gang)
    s.delete("cheap")
    s.lands(*gang)


def no_eviction_for_half_a_gang(s: Scene):
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    s.running("cheap", on="a", gpus=8, priorityClassName="low")
    s.running("peer", on="b", gpus=8, priorityClassName="high")
    s.settle()
    gang = s.gang("g", 2, gpus=8, priorityClassName="high")
    s.spared("cheap", "peer")
    s.finish("peer")
    s.evicted("cheap")
    s.delete("cheap")
    s.lands(*gang)


def a_victim_gang_leaves_whole(s: Scene):
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    victims = s.gang("g", 2, gpus=8, priorityClassName="low")
    s.lands(*victims)
    s.pod("urgent", gpus=8, priorityClassName="high")
    s.evicted(*victims)
    for victim in victims:
        s.delete(victim)
    s.lands("urgent")


def a_finished_member_does_not_break_its_gang(s: Scene):
    s.node("a")
    gang = s.gang("g", 3)
    s.lands(*gang)
    s.finish(gang[0])
    s.spared(*gang[1:])
