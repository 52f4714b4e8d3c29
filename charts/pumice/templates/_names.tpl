{{- define "pumice.name" -}}
{{- ternary .Release.Name (printf "%s-pumice" .Release.Name) (contains "pumice" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "pumice.selector" -}}
app.kubernetes.io/name: pumice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pumice.labels" -}}
{{ include "pumice.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name, namespace and labels of an object. Takes (list $ SUFFIX). */}}
{{- define "pumice.metadata" -}}
{{- $ := first . -}}
name: {{ include "pumice.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "pumice.labels" $ | nindent 2 }}
{{- end }}

{{/* As YAML: each Deployment that these values call for, and the account that it runs under. */}}
{{- define "pumice.components" -}}
{{- $mode := .Values.hypernodes.mode -}}
{{- $kueue := .Values.kueueDrains.mode -}}
{{- if .Values.observe }}
{{- if ne $kueue "none" }}{{ fail "kueueDrains evicts work, and observe=true writes nothing; choose one" }}{{ end }}
{{- if eq $mode "only" }}{{ fail "hypernodes.mode=only writes HyperNodes, and observe=true writes nothing; choose one" }}{{ end }}
web: observer
worker: observer
beat: beat
{{- else }}
{{- if and (ne $mode "only") (ne $kueue "only") }}
web: web
worker: worker
beat: beat
{{- if .Values.admission.enabled }}
admission: admission
{{- end }}
{{- end }}
{{- if has $mode (list "alone" "only") }}
hypernodes: hypernodes
{{- end }}
{{- if ne $kueue "none" }}
kueue-drains: kueue-drains
{{- end }}
{{- end }}
{{- end }}

{{/* A component's account, or nothing if it is not installed. Takes (list $ COMPONENT). */}}
{{- define "pumice.runs" -}}
{{- get (include "pumice.components" (first .) | fromYaml) (last .) -}}
{{- end }}

{{/* With commas: the Kubernetes users that may say whose work they make. */}}
{{- define "pumice.trustedAccounts" -}}
{{- $own := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "pumice.name" .) -}}
{{- concat (list (printf "%s-web" $own) (printf "%s-worker" $own)) (.Values.admission.trustedAccounts | default list) | join "," -}}
{{- end }}
