{{- /* Admission narrows the others to tenants' namespaces. Without admission there is only the first. */}}
{{- $admission := include "pumice.runs" (list . "admission") }}
{{- $schedules := and (include "pumice.runs" (list . "worker")) (not .Values.observe) }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- range (.Files.Get "generated/policies.yaml" | fromYaml).items }}
{{- if or $admission (and $schedules (eq .metadata.name "pumice-drains")) }}
{{- $_ := set .metadata "labels" (include "pumice.labels" $ | fromYaml) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
