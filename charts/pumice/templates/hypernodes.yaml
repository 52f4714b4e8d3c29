{{- define "pumice.hypernodesEnv" -}}
PUMICE_METRICS_PORT: {{ .Values.hypernodes.metricsPort }}
PUMICE_LEASE_NAMESPACE: {{ quote .Values.leaseNamespace }}
{{- end }}

{{- if include "pumice.runs" (list . "hypernodes") }}
{{- $own := .Values.hypernodes }}
{{- include "pumice.workload" (dict
  "root" . "component" "hypernodes" "args" (list "worker" "--role=hypernodes") "replicas" $own.replicas
  "resources" $own.resources "port" $own.metricsPort "env" (include "pumice.hypernodesEnv" .)
  "configs" (list "controllers") "metrics" true) }}
{{- end }}
