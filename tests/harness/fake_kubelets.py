"""Stands in for the kubelets of nodes that exist only as API objects, and for cluster DNS."""

import contextlib
import heapq
import http.client
import http.server
import itertools
import random
import ssl
import threading
import time
from typing import Self

from harness.cluster import ApiError, Cluster, Object, node
from harness.rest import make_certificate

# The API server is away, or the pod has changed meanwhile.
PASSING = (OSError, ApiError, http.client.HTTPException, ValueError)


class _Logs(http.server.BaseHTTPRequestHandler):
    """Each pod has printed its name."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        line = f"2026-01-01T00:00:00.000000000Z {self.path.split('/')[3]}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(line)))
        self.end_headers()
        self.wfile.write(line)

    def log_message(self, *_: object) -> None:
        pass


class _LogServer(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_: object) -> None:
        """The API server is killed in mid-request."""


class FakeKubelets:
    """Runs each pod that is bound in `namespace` for up to `seconds`, after which it succeeds."""

    def __init__(self, cluster: Cluster, namespace: str, seconds: float) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._root = f"/api/v1/namespaces/{namespace}"
        self._seconds = seconds
        self._pods: dict[str, Object] = {}
        # When to look at which pod, by its UID.
        self._agenda: list[tuple[float, str]] = []
        self._ends: dict[str, float] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._addresses = (f"10.1.{i // 250 % 250}.{i % 250 + 1}" for i in itertools.count())
        self._logs = _LogServer(("127.0.0.1", 0), _Logs)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*make_certificate(cluster.dir, "kubelet"))
        self._logs.socket = context.wrap_socket(
            self._logs.socket, server_side=True, do_handshake_on_connect=False
        )

    def __enter__(self) -> Self:
        threading.Thread(target=self._logs.serve_forever, daemon=True).start()
        for task in (self._follow, self._work):
            threading.Thread(target=task, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._logs.shutdown()
        self._logs.server_close()

    def add_node(self, name: str, gpus: int) -> None:
        made = node(name, cpu="64", memory="512Gi", gpus=gpus)
        made["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
        made["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self._logs.server_port}}
        self._cluster.create(made)

    def _plan(self, uid: str, delay: float = 0) -> None:
        with self._changed:
            heapq.heappush(self._agenda, (time.monotonic() + delay, uid))
            self._changed.notify()

    def _follow(self) -> None:
        while not self._closed:
            with contextlib.suppress(*PASSING):
                listed = self._cluster.call("GET", f"{self._root}/pods")
                self._pods = {pod["metadata"]["uid"]: pod for pod in listed["items"]}
                for uid in self._pods:
                    self._plan(uid)
                version = listed["metadata"]["resourceVersion"]
                for event in self._cluster.watch(f"{self._root}/pods", version):
                    uid = event["object"]["metadata"]["uid"]
                    self._pods[uid] = event["object"]
                    if event["type"] == "DELETED":
                        del self._pods[uid]
                    self._plan(uid)
            time.sleep(0.2)

    def _work(self) -> None:
        while not self._closed:
            with self._changed:
                wait = self._agenda[0][0] - time.monotonic() if self._agenda else 1
                if wait > 0:
                    self._changed.wait(wait)
                    continue
                uid = heapq.heappop(self._agenda)[1]
            pod = self._pods.get(uid)
            try:
                if pod and pod["spec"].get("nodeName"):
                    self._advance(pod)
            except PASSING:
                self._plan(uid, 0.5)

    def _advance(self, pod: Object) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        uid = metadata["uid"]
        if "deletionTimestamp" in metadata:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            self._cluster.call("DELETE", f"{self._root}/pods/{metadata['name']}", options)
        elif phase == "Pending":
            self._start(pod)
        elif phase == "Running" and uid not in self._ends:
            seconds = random.uniform(0, self._seconds)
            self._ends[uid] = time.monotonic() + seconds
            self._plan(uid, seconds)
        elif phase == "Running" and time.monotonic() >= self._ends[uid]:
            ended = {"exitCode": 0, "reason": "Completed", "finishedAt": _now()}
            self._report(pod, "Succeeded", {"terminated": ended})

    def _start(self, pod: Object) -> None:
        sources = pod["spec"]["containers"][0].get("envFrom", [])
        for name in (each["configMapRef"]["name"] for each in sources if "configMapRef" in each):
            try:
                self._cluster.call("GET", f"{self._root}/configmaps/{name}")
            except ApiError as error:
                if error.status != 404:
                    raise
                if "podIP" not in pod["status"]:
                    self._hold(pod, name)
                return self._plan(pod["metadata"]["uid"], 5)
        self._report(pod, "Running", {"running": {"startedAt": _now()}})

    def _hold(self, pod: Object, config_map: str) -> None:
        address = next(self._addresses)
        labels = {"kubernetes.io/service-name": pod["spec"]["subdomain"]}
        published = {
            "metadata": {"generateName": "pod-", "labels": labels},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [address], "hostname": pod["spec"]["hostname"]}],
        }
        slices = f"/apis/discovery.k8s.io/v1/namespaces/{self._namespace}/endpointslices"
        self._cluster.call("POST", slices, published)
        message = f'configmap "{config_map}" not found'
        waiting = {"reason": "CreateContainerConfigError", "message": message}
        self._report(pod, "Pending", {"waiting": waiting}, podIP=address)

    def _report(self, pod: Object, phase: str, state: Object, **more: str) -> None:
        container = {"name": "main", "image": "absent", "ready": "running" in state, "state": state}
        status = {"phase": phase, "containerStatuses": [container], **more}
        status["startTime"] = pod["status"].get("startTime", _now())
        # Only this very version, so that a late report undoes nothing.
        metadata = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        path = f"{self._root}/pods/{pod['metadata']['name']}/status"
        self._cluster.call("PATCH", path, {"metadata": metadata, "status": status})


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
