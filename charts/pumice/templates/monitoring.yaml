{{- $wanted := .Values.monitoring }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.metadata" (list . "metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  # /metrics names queues, so it stays inside the cluster.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "pumice.selector" . | nindent 4 }}
    pumice.dev/metrics: "true"
  ports:
    - {name: metrics, port: {{ .Values.worker.metricsPort }}, targetPort: http}

{{- if and (include "pumice.runs" (list . "worker")) (not $wanted.token.secret) }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "pumice.metricsSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "pumice.metadata" (list . "metrics") | nindent 2 }}
data:
  {{ quote $wanted.token.key }}: {{ dig "data" $wanted.token.key (randAlphaNum 48 | b64enc) $stored | quote }}
{{- end }}

{{- if $wanted.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "pumice.metadata" (list . "metrics") | nindent 2 }}
    {{- with $wanted.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pumice.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      path: /metrics
      honorLabels: true
      {{- if include "pumice.runs" (list . "worker") }}
      authorization:
        credentials: {name: {{ include "pumice.metricsSecret" . | quote }}, key: {{ quote $wanted.token.key }}}
      {{- end }}
{{- end }}

{{- if $wanted.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "pumice.metadata" (list . "alerts") | nindent 2 }}
    {{- with $wanted.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- range $group := $alerts.groups }}
  {{- range $group.rules }}
  {{- if and (eq .alert "PumiceNoScheduler") (not (include "pumice.runs" (list $ "worker"))) }}
  {{- $_ := set $group "rules" (without $group.rules .) }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- toYaml $alerts | nindent 2 }}
{{- end }}

{{- if $wanted.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pumice.metadata" (list . "dashboard") | nindent 2 }}
    {{- with $wanted.grafanaDashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  pumice.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
