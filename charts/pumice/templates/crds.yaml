{{- /* Not in crds/, where Helm could neither upgrade them nor leave them out. One that is another's is left alone. */}}
{{- if and .Values.crds.install (not .Values.observe) }}
{{- range (.Files.Get "generated/crds.yaml" | fromYaml).items }}
{{- $stored := lookup .apiVersion .kind "" .metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $stored }}
{{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- $free := or (not $stored) (deepEqual $owner (list $.Release.Namespace $.Release.Name)) }}
{{- $isKept := and (include "pumice.runs" (list $ "hypernodes")) (eq .spec.names.kind "HyperNode") }}
{{- if and $free (or (include "pumice.runs" (list $ "worker")) $isKept) }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
