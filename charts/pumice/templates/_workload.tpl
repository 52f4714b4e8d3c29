{{/*
A component's Deployment, and its disruption budget if it has replicas to spare.
Takes a dict of root, component, args, replicas and resources, and optionally:
port, scheme and readiness (for probes), env (text), configs (scheduler, controllers), metrics, migrate, recreate and
drains (it stands behind a Service).
*/}}
{{- define "pumice.workload" -}}
{{- $ := .root }}
{{- $pods := $.Values.pods }}
{{- /* Without a scheduler config there is nothing to mount, and the built-in one applies. */}}
{{- if not (or $.Values.scheduler.config $.Values.scheduler.existingConfigMap) }}
{{- $_ := set . "configs" (without (.configs | default list) "scheduler") }}
{{- end }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "pumice.selector" $) .component }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pumice.metadata" (list $ .component) | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  strategy:
    {{- if .recreate }}
    {{- /* Not the type Recreate: an apply cannot change to it from a rolling update. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
        {{- if .metrics }}
        pumice.dev/metrics: "true"
        {{- end }}
        {{- with $pods.labels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $pods.annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "pumice.name" $ }}-{{ include "pumice.runs" (list $ .component) }}
      automountServiceAccountToken: {{ ne .component "beat" }}
      {{- /* A Service named pumice-metrics would set PUMICE_METRICS_PORT to tcp://... */}}
      enableServiceLinks: false
      {{- if .drains }}
      {{- /* The pause before the signal, 20 s for the requests in hand, and some to spare. */}}
      terminationGracePeriodSeconds: 40
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with $pods.user }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $pods $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- $selector | nindent 20 }}
      {{- if .migrate }}
      initContainers:
        - name: migrate
          args: [migrate]
          {{- include "pumice.container" . | nindent 10 }}
      {{- end }}
      containers:
        - name: {{ .component }}
          args: {{ toJson .args }}
          {{- include "pumice.container" . | nindent 10 }}
          {{- if .drains }}
          {{- /* Proxies send requests for a moment after a pod is told to stop. Kubernetes 1.29 has no sleep action. */}}
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          {{- end }}
          {{- if .port }}
          {{- $scheme := .scheme | default "HTTP" }}
          {{- $timeout := $pods.probeTimeoutSeconds | default 10 }}
          ports:
            - {name: http, containerPort: {{ .port }}}
          {{- /* The probes are answered ahead of Django, so neither its host check nor its redirect sees them. */}}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: {{ $timeout }}
            failureThreshold: {{ div ($pods.startupSeconds | default 180) 2 }}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: {{ $timeout }}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: {{ .readiness | default "/readyz" }}, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: {{ $timeout }}
          {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range .configs }}
        - name: {{ . }}
          configMap:
            name: {{ (get $.Values .).existingConfigMap | default (printf "%s-%s" (include "pumice.name" $) .) | quote }}
        {{- end }}
        {{- with $pods.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if gt (int .replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pumice.metadata" (list $ .component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
{{- end }}

{{- define "pumice.container" -}}
{{- $ := .root -}}
image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .resources }}
{{- /* Merged by name, since an apply refuses a variable that is listed twice. */}}
{{- $env := dict "PUMICE_HOST" $.Values.listenAddress "PUMICE_DATA_DIR" "/tmp/pumice" }}
{{- with $.Values.scheduler.names }}{{ $_ := set $env "PUMICE_SCHEDULER_NAME" (join "," .) }}{{ end }}
{{- with $.Values.scheduler.nodeSelector }}{{ $_ := set $env "PUMICE_NODE_SELECTOR" (join "," .) }}{{ end }}
{{- with $.Values.scheduler.defaultQueue }}{{ $_ := set $env "PUMICE_DEFAULT_QUEUE" . }}{{ end }}
{{- $files := dict
  "scheduler" (list "PUMICE_SCHEDULER_CONFIG" "volcano-scheduler.conf")
  "controllers" (list "PUMICE_CONTROLLER_CONFIG" "volcano-controller.conf") }}
{{- range .configs }}{{ $_ := set $env (first (get $files .)) (printf "/etc/pumice/%s/%s" . (last (get $files .))) }}{{ end }}
{{- range $name, $value := .env | default "" | fromYaml }}{{ $_ := set $env $name $value }}{{ end }}
{{- range $name, $value := $.Values.env }}{{ $_ := set $env $name $value }}{{ end }}
env:
  {{- range $name, $value := $env }}
  - name: {{ quote $name }}
    {{- if kindIs "map" $value }}
    valueFrom:
      secretKeyRef: {name: {{ quote $value.secret }}, key: {{ quote $value.key }}}
    {{- else }}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
    {{- end }}
  {{- end }}
{{- with $.Values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- /* Whole folders, since a file mounted by subPath never changes. */}}
  {{- range .configs }}
  - {name: {{ . }}, mountPath: /etc/pumice/{{ . }}, readOnly: true}
  {{- end }}
  {{- with $.Values.pods.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* What every process that loads Django is given. */}}
{{- define "pumice.djangoEnv" -}}
DATABASE_URL: {{ toJson .Values.database }}
PUMICE_SECRET_KEY:
  secret: {{ .Values.secretKey.secret | default (printf "%s-secret-key" (include "pumice.name" .)) | quote }}
  key: {{ quote .Values.secretKey.key }}
PUMICE_ALLOWED_HOSTS: {{ join "," .Values.web.hosts | quote }}
{{- if .Values.observe }}
PUMICE_OBSERVE: "1"
{{- end }}
{{- end }}
