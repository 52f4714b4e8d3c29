{{- /* Admission narrows them to tenants' namespaces or untrusted accounts. Without it there are only two. */}}
{{- $admission := include "pumice.runs" (list . "admission") }}
{{- $schedules := and (include "pumice.runs" (list . "worker")) (not .Values.observe) }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- range (.Files.Get "generated/policies.yaml" | fromYaml).items }}
{{- if or $admission (and $schedules (has .metadata.name (list "pumice-drains" "pumice-users"))) }}
{{- if and (not $admission) (eq .metadata.name "pumice-users") (eq .kind "ValidatingAdmissionPolicy") }}
{{- $trusted := include "pumice.trustedAccounts" $ | splitList "," | toJson }}
{{- $skipped := list "kube-system" $.Release.Namespace | toJson }}
{{- $test := printf "!(request.userInfo.username in %s) && !(request.namespace in %s)" $trusted $skipped }}
{{- $_ := set .spec "matchConditions" (list (dict "name" "is-not-trusted" "expression" $test)) }}
{{- end }}
{{- $_ := set .metadata "labels" (include "pumice.labels" $ | fromYaml) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
