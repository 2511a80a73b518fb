image:
  # Build it with deploy/Dockerfile, and push it where the cluster can pull it.
  repository: localhost/berth
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# With a server, the release is an agent that offers this cluster to it, and `config` is the agent's.
agent:
  # HOST:PORT of the server's gRPC port.
  server: ""
  # The name to join under. Empty: the release's.
  name: ""
  # A Secret whose key `token` is a join token. It is needed only until the agent has joined.
  tokenSecret: ""
  # One of configFiles, with the certificates by which the server is trusted. The image has none.
  caFile: ""
  # What the server's queues and templates name: their jobNamespace, and their Secrets.
  jobNamespaces: []
  secrets: []

# The server's config file. A change is taken up without a restart.
config: {}
# Files for /etc/berth/config, by name, such as a registry's certificate. They are not secret.
configFiles: {}

# Plan and explain, but write nothing. The service account then has no verb that writes.
observe: false

# Of the servers that share this Lease in kube-system, one acts at a time. Give releases that
# schedule different pods on different nodes different ones.
lease: berth

tls:
  # A kubernetes.io/tls Secret. Empty: the chart makes a self-signed certificate, and keeps it.
  secretName: ""
  # More DNS names for the self-signed certificate, by which agents reach the server from outside.
  names: []
# Speak plain text instead, where something else encrypts.
insecure: false

service:
  type: ClusterIP
  port: 8420
  grpcPort: 8421
  annotations: {}

# With a Secret, several servers share a PostgreSQL database and need no volume. One leads, and the
# others stand by.
database:
  # A Secret whose `key` is the URL, as in postgresql://berth:PASSWORD@HOST/berth.
  secretName: ""
  key: url
  replicas: 2
  # How long the leader may be silent before a standby takes over.
  takeover: 7s

metrics:
  # Serve /metrics, in plain text and without a token, on a port that the Service leaves out.
  enabled: true
  port: 8422
  # Make a PodMonitor for the Prometheus operator.
  podMonitor: false

log:
  # text or json.
  format: text
  level: info

# Without a database.
state:
  # false: submitted jobs, history and tokens are lost with the pod.
  persistent: true
  # Empty: the chart makes a claim, which outlives the release.
  existingClaim: ""
  # Empty: the cluster's default.
  storageClassName: ""
  size: 10Gi

# Namespaces where submitted jobs still run, after a change of config.kubernetes.namespace.
formerJobNamespaces: []

# Gives the server's requests the API server's priority for schedulers.
flowSchema: true

# As in a container, such as for the keys of a bridge.
env: []
envFrom: []

resources:
  requests: {cpu: 250m, memory: 256Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
