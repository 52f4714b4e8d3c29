image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: pumice
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Show and explain a cluster that Volcano runs, under a read-only account. Installs no admission and no CRDs.
observe: false

# The Secret that holds a URL like postgres://USER:PASSWORD@HOST/NAME.
database:
  secret: pumice
  key: DATABASE_URL
# The Secret that holds a URL like redis://HOST:6379/0.
redis:
  secret: pumice
  key: REDIS_URL
# The Secret that holds the key that signs sessions. Without one, the chart makes a key once and keeps it.
# Name one if you use `helm template`, which cannot see the key that was made before.
secretKey:
  secret: ""
  key: PUMICE_SECRET_KEY

crds:
  # Install those that the cluster lacks. With `helm template` that is all of them, so turn it off beside Volcano's.
  install: true

# Give `config` as YAML or as text, or name a ConfigMap in this namespace. Edits are reloaded with no restart.
scheduler:
  # Volcano's volcano-scheduler.conf. It replaces the built-in config whole.
  config: ""
  existingConfigMap: ""
  # Volcano's --scheduler-name, --node-selector (each KEY:VALUE; a node needs one) and --default-queue.
  names: [volcano]
  nodeSelector: []
  defaultQueue: default
controllers:
  # Volcano's volcano-controller.conf: networkTopologyDiscovery, and jobQueueing.
  config: ""
  existingConfigMap: ""

# Two installs with different namespaces here would both schedule.
leaseNamespace: kube-system
# Use "::" in a cluster with IPv6.
listenAddress: 0.0.0.0

# Settings for every container, such as PUMICE_LOG_FORMAT: json.
env: {}
# More of them from Secrets or ConfigMaps, as in a container's envFrom.
envFrom: []

web:
  replicas: 2
  port: 8000
  # The dashboard's host names. Any other but localhost is refused.
  hosts: []
  # How many proxies in front add to X-Forwarded-For.
  proxies: 1
  # Serve plain HTTP, for `kubectl port-forward`. Otherwise a proxy must end TLS and set X-Forwarded-Proto.
  plainHttp: false
  resources:
    requests: {cpu: 250m, memory: 512Mi}

worker:
  # One leads, and the others stand by.
  replicas: 2
  metricsPort: 8080
  resources:
    requests: {cpu: "1", memory: 1Gi}

beat:
  resources:
    requests: {cpu: 20m, memory: 128Mi}

admission:
  enabled: true
  replicas: 2
  # The API server must be able to reach the pods on this port.
  port: 9443
  # Kubernetes users that may say whose work they make, such as system:serviceaccount:jupyter:hub.
  trustedAccounts: []
  resources:
    requests: {cpu: 100m, memory: 192Mi}

hypernodes:
  # builtIn: in the workers. alone: in a Deployment of its own. none: nowhere.
  # only: that Deployment and nothing else, for any scheduler, with no database or Redis.
  mode: builtIn
  replicas: 1
  metricsPort: 8080
  resources:
    requests: {cpu: 50m, memory: 192Mi}

kueueDrains:
  # Drains for Kueue's heroes, under the hero.* arguments of scheduler.config.
  # none: nowhere. alone: in a Deployment of its own, and shown on the Drains page.
  # only: that Deployment and nothing else, with no database, Redis or CRD.
  mode: none
  replicas: 1
  metricsPort: 8080
  resources:
    requests: {cpu: 100m, memory: 512Mi}

# For every pod.
pods:
  # Set it to null where the cluster assigns one.
  user: 10001
  # How long a container may take to start, and to answer a probe.
  startupSeconds: 180
  probeTimeoutSeconds: 10
  priorityClassName: ""
  annotations: {}
  labels: {}
  nodeSelector: {}
  tolerations: []
  # As in a pod and in a container; for a private certificate authority, say.
  volumes: []
  volumeMounts: []

rbac:
  # More cluster-wide rules, by account: web, worker, hypernodes, kueue-drains, admission or observer.
  extraRules: {}

# For web.hosts.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: ""

monitoring:
  # Metrics name every tenant's queues, so a NetworkPolicy lets only these namespaces and Pumice's own scrape them.
  # With none, there is no policy.
  namespaces: [kube-system, monitoring]
  # A worker serves its metrics only to the bearer of this token. The chart makes the Secret unless you name one.
  token:
    secret: ""
    key: token
  # The next two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  grafanaDashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
