{{- define "pumice.metricsSecret" -}}
{{ .Values.monitoring.token.secret | default (printf "%s-metrics" (include "pumice.name" .)) }}
{{- end }}

{{- define "pumice.workerEnv" -}}
{{ include "pumice.djangoEnv" . }}
REDIS_URL: {{ toJson .Values.redis }}
PUMICE_METRICS_PORT: {{ .Values.worker.metricsPort }}
PUMICE_METRICS_TOKEN:
  secret: {{ include "pumice.metricsSecret" . | quote }}
  key: {{ quote .Values.monitoring.token.key }}
PUMICE_LEASE_NAMESPACE: {{ quote .Values.leaseNamespace }}
{{- end }}

{{- if include "pumice.runs" (list . "worker") }}
{{- $worker := .Values.worker }}
{{- $args := list "worker" }}
{{- if and (ne .Values.hypernodes.mode "builtIn") (not .Values.observe) }}
{{- $args = list "worker" "--role=scheduler" "--role=controllers" }}
{{- end }}
{{- /* An observer can hold no Lease, so there is only ever one. */}}
{{- $replicas := ternary (min 1 $worker.replicas) $worker.replicas .Values.observe }}
{{- include "pumice.workload" (dict
  "root" . "component" "worker" "args" $args "replicas" $replicas "resources" $worker.resources
  "port" $worker.metricsPort "env" (include "pumice.workerEnv" .) "configs" (list "controllers" "scheduler")
  "metrics" true "recreate" .Values.observe) }}
{{- end }}
