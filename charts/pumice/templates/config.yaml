{{- range $part, $key := dict "scheduler" "volcano-scheduler.conf" "controllers" "volcano-controller.conf" }}
{{- $given := get $.Values $part }}
{{- if and $given.config $given.existingConfigMap }}
{{- fail (printf "give %s.config or %s.existingConfigMap, not both" $part $part) }}
{{- end }}
{{- /* With no scheduler config the built-in one applies, which is not an empty one. */}}
{{- if and (not $given.existingConfigMap) (or $given.config (eq $part "controllers")) }}
{{- $config := $given.config | default dict }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pumice.metadata" (list $ $part) | nindent 2 }}
data:
  {{- dict $key (ternary $config (toYaml $config) (kindIs "string" $config)) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
