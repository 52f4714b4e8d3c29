{{- define "pumice.kueueDrainsEnv" -}}
{{- if include "pumice.runs" (list . "web") }}
{{ include "pumice.djangoEnv" . }}
PUMICE_METRICS_TOKEN:
  secret: {{ include "pumice.metricsSecret" . | quote }}
  key: {{ quote .Values.monitoring.token.key }}
{{- end }}
PUMICE_METRICS_PORT: {{ .Values.kueueDrains.metricsPort }}
PUMICE_LEASE_NAMESPACE: {{ quote .Values.leaseNamespace }}
{{- end }}

{{- if include "pumice.runs" (list . "kueue-drains") }}
{{- $own := .Values.kueueDrains }}
{{- include "pumice.workload" (dict
  "root" . "component" "kueue-drains" "args" (list "worker" "--role=kueue-drains") "replicas" $own.replicas
  "resources" $own.resources "port" $own.metricsPort "env" (include "pumice.kueueDrainsEnv" .)
  "configs" (list "scheduler") "metrics" true) }}
{{- end }}
