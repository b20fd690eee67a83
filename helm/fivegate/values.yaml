# See docs/guides/deployment.md. In `kafka` and `database`, {role} stands for a role's name,
# so that each can have a principal of its own. The job's role is `setup`, and the test's `operator`.

# Required: the image of the repository's Dockerfile, with your project in /project.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any volume's source, such as {configMap: …}, to mount in place of the image's /project.
projectVolume: {}

# For OpenShift: leaves out the pods' user, group and fsGroup, which are otherwise 10001.
clusterChoosesIds: false

kafka:
  # Required: host:port, separated by commas.
  servers: ""
  # librdkafka properties, such as {security.protocol: SASL_SSL, sasl.username: "fivegate-{role}"}.
  # For Amazon MSK's IAM: {sasl.mechanism: AWS_MSK_IAM}, and a `serviceAccountName` for each role.
  client: {}
  # The same, from Secrets: {sasl.password: {name: "fivegate-{role}", key: password}}.
  clientFromSecret: {}

database:
  # The Secret that holds a PostgreSQL URL. Required, unless `reconcile` and `console` have no replicas.
  secret: ""
  key: url

# The variables that `systems` in fivegate.yaml names. Only the reconciler and the test get them.
systems:
  env: []
  envFrom: []

# For every role. A key that a role sets replaces the one here, but `env` and `envFrom` add up.
defaults:
  replicas: 1
  # A worker is one Python process, and gains little from a second core.
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {cpu: "2", memory: 1Gi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # An account of your own, for a cloud's workload identity. fivegate never calls the Kubernetes API.
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Above `replicas`, KEDA scales the role on its lag. More than its topic's partitions would stand idle.
  maxReplicas: 0

roles:
  structure: {}
  semantics: {}
  evidence: {}
  policy: {}
  effect: {}
  reconcile: {}
  # With the journal. It needs `console.oidc` in fivegate.yaml, and the variables that that names.
  console: {replicas: 0}
  # It needs `api.clients` in fivegate.yaml, and the variables that hold their tokens.
  api: {replicas: 0, maxReplicas: 0}

console:
  # As `console.port` in fivegate.yaml, whose `console.host` must be 0.0.0.0 or "::".
  port: 8555
  ingress:
    enabled: false
    # That of `console.url`.
    host: ""
    className: ""
    # Without one, the controller's default certificate serves.
    tlsSecret: ""
    annotations: {}

api:
  # As `api.port` in fivegate.yaml, whose `api.host` must be 0.0.0.0 or "::".
  port: 8556
  # Its controller must allow bodies of `max_submission_bytes`, and waits of 120 s.
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecret: ""
    annotations: {}

# The job that migrates the database, creates the topics and publishes, before each install and upgrade.
setup: {}
# `helm test`, which runs `fivegate doctor`.
operator: {}

# The effect gate's copy of the keys. Kubernetes does not let an upgrade change these.
keys:
  # Without a claim, each new pod reads its keys from Kafka again before it works.
  persistent: true
  size: 10Gi
  storageClass: ""

metrics:
  # "::" in a cluster with IPv6 only.
  host: 0.0.0.0
  port: 9464

logs:
  format: json
  level: info

# These three need the Prometheus operator, and Grafana's sidecar.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

autoscaling:
  # The Prometheus that scrapes this release, for KEDA.
  prometheus: ""
  lagPerReplica: 5000

networkPolicy:
  enabled: false
  # Peers that may read the metrics.
  metricsFrom: []
  # Peers that may reach the console, such as the ingress controller.
  consoleFrom: []
  # Peers that may reach the API.
  apiFrom: []
  # With any rules here, pods reach only these: name DNS, Kafka, the databases and the systems of record.
  egress: []
