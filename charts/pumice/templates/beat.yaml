{{- if include "pumice.runs" (list . "beat") }}
{{- include "pumice.workload" (dict
  "root" . "component" "beat" "args" (list "beat") "replicas" 1 "resources" .Values.beat.resources
  "env" (dict "REDIS_URL" .Values.redis | toYaml) "recreate" true) }}
{{- end }}
