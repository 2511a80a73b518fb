"""Pods with volumes, beside Kubernetes' own volume controllers. The tests play the provisioner."""

import itertools

import pytest

from harness import Server, wait_for
from harness.chart import chart_kubeconfig
from harness.cluster import Cluster, binary
from harness.scene import Scene

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED = "volume.kubernetes.io/selected-node"
STORAGE = "/apis/storage.k8s.io/v1"
NUMBERS = itertools.count()


def using(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


class Site(Scene):
    """Has nodes a and b in the east and c in the west, and a CSI driver of its own.

    The node c is the smallest, so a pod goes there unless it cannot.
    """

    def __init__(self, cluster, server):
        super().__init__(cluster, f"site{next(NUMBERS)}", server)
        self.root = f"/api/v1/namespaces/{self.name}"
        self.driver = f"{self.name}.example.test"
        for name, zone, cpu in (("a", "east", "16"), ("b", "east", "16"), ("c", "west", "8")):
            self.node(name, cpu=cpu, labels={ZONE: zone})

    def storage_class(self, provisions=True, **fields):
        defaults = {
            "metadata": {"name": self.name},
            "provisioner": self.driver if provisions else "kubernetes.io/no-provisioner",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        self.cluster.call("POST", f"{STORAGE}/storageclasses", defaults | fields)

    def claim_spec(self, size="1Gi", mode="ReadWriteOnce"):
        requests = {"requests": {"storage": size}}
        return {"accessModes": [mode], "storageClassName": self.name, "resources": requests}

    def claim(self, name, size="1Gi", mode="ReadWriteOnce", **spec):
        body = {"metadata": {"name": name}, "spec": self.claim_spec(size, mode) | spec}
        self.cluster.call("POST", f"{self.root}/persistentvolumeclaims", body)

    def volume(
        self, name, on=None, zone=None, size="1Gi", mode="ReadWriteOnce", labels=None, **spec
    ):
        spec |= {
            "capacity": {"storage": size},
            "accessModes": [mode],
            "storageClassName": self.name,
        }
        spec["csi"] = {"driver": self.driver, "volumeHandle": name}
        if on or zone:
            key, value = (HOST, self.full(on)) if on else (ZONE, zone)
            term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        body = {"metadata": {"name": self.full(name), "labels": labels}, "spec": spec}
        self.cluster.call("POST", "/api/v1/persistentvolumes", body)
        path = f"/api/v1/persistentvolumes/{self.full(name)}"
        wait_for(lambda: self.cluster.call("GET", path)["status"]["phase"] != "Pending", name)

    def bound_claim(self, name, mode="ReadWriteOnce", **volume):
        self.volume(name, mode=mode, **volume)
        self.claim(name, mode=mode, volumeName=self.full(name))

    def get_claim(self, name):
        return self.cluster.call("GET", f"{self.root}/persistentvolumeclaims/{name}")

    def selected(self, claim):
        chosen = self.get_claim(claim)["metadata"].get("annotations", {}).get(SELECTED, "")
        return chosen.removeprefix(self.full(""))

    def await_selected(self, claim):
        return wait_for(lambda: self.selected(claim), f"a node for {claim}")

    def provision(self, claim, **volume):
        uid = self.get_claim(claim)["metadata"]["uid"]
        self.volume(claim, claimRef={"namespace": self.name, "name": claim, "uid": uid}, **volume)

    def user(self, name, volumes, on=None, **fields):
        self.pod(name, volumes=volumes, nodeSelector={HOST: self.full(on)} if on else {}, **fields)

    def users(self, volumes_by_member, **fields):
        annotations = {"berth.dev/gang": "g", "berth.dev/gang-size": str(len(volumes_by_member))}
        for name, volumes in volumes_by_member.items():
            self.user(name, volumes, annotations=annotations, **fields)

    def home(self, name):
        return self.lands(name)[0]

    def blames(self, name, words, timeout=60):
        def told():
            assert not self.where(name), f"{name} should wait"
            return words in self.condition(name).get("message", "")

        wait_for(told, f"{name} to wait for {words!r}", timeout)


@pytest.fixture(scope="module")
def stage():
    with Cluster() as cluster:
        controllers = ["persistentvolume-binder-controller", "ephemeral-volume-controller"]
        cluster.spawn(
            "controllers",
            [
                binary("kube-controller-manager"),
                f"--kubeconfig={cluster.kubeconfig}",
                f"--controllers={','.join(controllers)}",
                f"--flex-volume-plugin-dir={cluster.dir}/flex",
                "--pvclaimbinder-sync-period=1s",
                "--kube-api-qps=500",
                "--leader-elect=false",
                "--secure-port=0",
            ],
        )
        with Server("--kubeconfig", chart_kubeconfig(cluster)) as server:
            yield cluster, server
            log = server.log()
            server.discard()
            assert "forbidden" not in log


@pytest.fixture
def site(stage):
    return Site(*stage)


def test_a_pod_waits_for_its_claim_and_then_follows_its_volume(site):
    site.user("p", using("data"))
    site.blames("p", "claim data does not exist")
    site.claim("data")
    site.blames("p", f"storage class {site.name}, which does not exist")
    site.storage_class(volumeBindingMode="Immediate")
    site.blames("p", "claim data is not bound yet")
    site.provision("data", on="b")
    assert site.home("p") == "b"


def test_a_claim_that_is_being_deleted_is_not_used(site):
    site.bound_claim("data")
    site.cluster.call("DELETE", f"{site.root}/persistentvolumeclaims/data")
    site.user("p", using("data"))
    site.blames("p", "claim data is being deleted")


@pytest.mark.parametrize("label", [ZONE, "failure-domain.beta.kubernetes.io/zone"])
def test_zone_labels_pin_a_volume(site, label):
    site.bound_claim("data", labels={label: "north__east"})
    site.user("west", using("data"), on="c")
    site.blames("west", "claim data")
    site.user("p", using("data"))
    assert site.home("p") in "ab"
    site.cluster.call(
        "PATCH", f"/api/v1/nodes/{site.full('c')}", {"metadata": {"labels": {ZONE: None}}}
    )
    assert site.home("west") == "c"


def test_an_ephemeral_volume_needs_its_own_claim(site):
    volumes = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": site.claim_spec()}}}]
    site.storage_class(provisions=False)
    site.volume("disk", on="b")
    site.claim("thief-v")
    site.user("thief", volumes)
    site.blames("thief", "thief-v was not made for this pod")
    site.user("p", volumes)
    assert site.home("p") == "b"


def test_the_smallest_free_volume_that_suits_is_taken(site):
    site.storage_class(provisions=False)
    fast = {"speed": "fast"}
    site.volume("small", on="c", size="1Gi", labels=fast)
    site.volume("slow", on="c", size="2Gi")
    site.volume("block", on="c", size="2Gi", labels=fast, volumeMode="Block")
    site.volume("read-only", on="c", size="2Gi", labels=fast, mode="ReadOnlyMany")
    site.volume(
        "promised", on="c", size="2Gi", labels=fast, claimRef={"namespace": "x", "name": "y"}
    )
    site.claim("data", "2Gi", selector={"matchLabels": fast})
    site.user("first", using("data"))
    site.blames("first", "matches no free volume")
    site.delete("first")
    site.volume("huge", on="a", size="9Gi", labels=fast)
    site.volume("right", on="a", size="3Gi", labels=fast)
    site.user("p", using("data"))
    assert site.home("p") == "a"
    assert site.get_claim("data")["spec"]["volumeName"] == site.full("right")


@pytest.mark.parametrize("homes", ["abc", "aabbc"])
def test_a_gang_shares_out_local_volumes(site, homes):
    site.storage_class(provisions=False)
    names = [f"m{index}" for index in range(len(homes))]
    for name, home in zip(names, homes, strict=True):
        site.volume(name, on=home)
        site.claim(name)
    site.users({name: using(name) for name in names})
    assert sorted(site.home(name) for name in names) == list(homes)


def test_a_gang_takes_no_volume_unless_all_members_get_one(site):
    site.storage_class(provisions=False)
    site.volume("first", zone="east")
    site.claim("x")
    site.claim("y")
    site.users({"x": using("x"), "y": using("y")})
    site.blames("x", "matches no free volume")
    assert not any("volumeName" in site.get_claim(name)["spec"] for name in "xy")
    site.volume("second", zone="west")
    assert {site.home("x") == "c", site.home("y") == "c"} == {True, False}


def test_a_gang_is_bound_only_when_all_its_volumes_are_provisioned(site):
    east = {"matchLabelExpressions": [{"key": ZONE, "values": ["east"]}]}
    site.storage_class(allowedTopologies=[east])
    site.claim("x")
    site.claim("y")
    site.users({"x": using("x"), "y": using("y"), "plain": []})
    chosen = {name: site.await_selected(name) for name in "xy"}
    assert set(chosen.values()) <= {"a", "b"}
    site.provision("x", on=chosen["x"])
    site.user("later", [])
    site.home("later")
    assert not any(site.where(name) for name in ("x", "y", "plain"))
    site.provision("y", on=chosen["y"])
    assert {name: site.home(name) for name in "xy"} == chosen
    site.home("plain")


def test_a_gang_that_shares_a_claim_ends_up_where_its_volume_is(site):
    site.storage_class()
    site.claim("data", mode="ReadWriteMany")
    site.users({"x": using("data"), "y": using("data")}, cpu="9")
    site.await_selected("data")
    site.provision("data", zone="east", mode="ReadWriteMany")
    assert {site.home("x"), site.home("y")} == {"a", "b"}


def test_provisioning_needs_capacity_where_the_driver_reports_it(site):
    def report(name, **sizes):
        topology = {"matchLabels": {HOST: site.full(name)}}
        body = {"metadata": {"name": name}, "storageClassName": site.name, "nodeTopology": topology}
        site.cluster.call(
            "POST", f"{STORAGE}/namespaces/{site.name}/csistoragecapacities", body | sizes
        )

    driver = {"metadata": {"name": site.driver}, "spec": {"storageCapacity": True}}
    site.cluster.call("POST", f"{STORAGE}/csidrivers", driver)
    report("a", capacity="9Gi")
    report("c", capacity="1Ti", maximumVolumeSize="9Gi")
    site.storage_class()
    site.claim("data", "10Gi")
    site.user("p", using("data"))
    site.blames("p", "can provision none")
    report("b", capacity="10Gi")
    assert site.await_selected("data") == "b"
    site.delete("p")


def test_a_selected_node_pins_the_pod_until_the_provisioner_gives_it_up(site):
    def annotate(value):
        patch = {"metadata": {"annotations": {SELECTED: value}}}
        site.cluster.call("PATCH", f"{site.root}/persistentvolumeclaims/data", patch)

    site.storage_class()
    site.claim("data")
    annotate(site.full("a"))
    site.user("elsewhere", using("data"), on="b")
    site.blames("elsewhere", "claim data")
    site.delete("elsewhere")
    annotate(None)
    site.user("p", using("data"))
    first = site.await_selected("data")
    annotate(None)
    second = site.await_selected("data")
    assert second != first
    site.provision("data", on=second)
    assert site.home("p") == second


def test_a_node_attaches_no_more_than_its_limit(site):
    drivers = [{"name": site.driver, "nodeID": "a", "allocatable": {"count": 2}}]
    limits = {"metadata": {"name": site.full("a")}, "spec": {"drivers": drivers}}
    site.cluster.call("POST", f"{STORAGE}/csinodes", limits)
    for name in "xyz":
        site.bound_claim(name)
    site.user("theirs", using("x"), nodeName=site.full("a"))
    site.users({"m0": using("y"), "m1": using("z")}, on="a")
    site.blames("m0", "volume attachments")
    site.user("same", using("x"), on="a")
    site.user("unlimited", using("x", "y", "z"), on="b")
    assert (site.home("same"), site.home("unlimited")) == ("a", "b")
    site.delete("same")
    site.delete("theirs")
    assert (site.home("m0"), site.home("m1")) == ("a", "a")


def test_a_read_write_once_pod_claim_has_one_user(site):
    site.bound_claim("data", mode="ReadWriteOncePod")
    site.user("theirs", using("data"), nodeName=site.full("a"))
    site.user("p", using("data"))
    site.blames("p", "ReadWriteOncePod")
    site.delete("theirs")
    site.home("p")


def test_only_readers_share_an_inline_disk_on_a_node(site):
    def disk(read_only):
        target = {"targetPortal": "disk.invalid:3260", "iqn": f"iqn.2026-01.test:{site.name}"}
        return [{"name": "v", "iscsi": target | {"lun": 0, "readOnly": read_only}}]

    site.user("reader", disk(True), nodeName=site.full("a"))
    site.user("second-reader", disk(True), on="a")
    site.home("second-reader")
    site.users({"x": disk(False), "y": disk(False)})
    assert {site.home("x"), site.home("y")} == {"b", "c"}


def test_a_claim_that_is_never_provisioned_frees_its_node(site):
    site.storage_class()
    site.claim("data")
    site.user("stuck", using("data"), on="c", cpu="8")
    site.await_selected("data")
    site.user("next", [], on="c", cpu="8")
    site.blames("stuck", "claim data is still not provisioned", timeout=120)
    site.home("next")
    site.provision("data", on="c")
    site.delete("next")
    assert site.home("stuck") == "c"
