{{/* A role and its binding. Takes a dict of root, account, name, rules and namespace ("" for the whole cluster). */}}
{{- define "pumice.grant" }}
{{- $ := .root }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "pumice.labels" $ | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}

{{- $rights := .Files.Get "generated/rights.yaml" | fromYaml }}
{{- $config := .Values.controllers.config }}
{{- if kindIs "string" $config }}{{ $config = fromYaml $config }}{{ end }}
{{- $config = $config | default dict }}

{{- /* The kinds of job that the config adds. Their CRDs may come later, so each plural is taken to be regular. */}}
{{- range dig "kinds" list ($config.jobQueueing | default dict) }}
{{- $stem := regexReplaceAll "(s|x|ch|sh)$" (lower .kind) "${1}e" }}
{{- $plural := printf "%ss" (regexReplaceAll "([^aeiou])y$" $stem "${1}ie") }}
{{- $rule := dict "apiGroups" (list (dir .apiVersion)) "resources" (list $plural) "verbs" (list "list" "watch" "patch") }}
{{- $_ := set $rights.worker "cluster" (append $rights.worker.cluster $rule) }}
{{- end }}

{{- $namespaces := dict "cluster" "" "leases" .Values.leaseNamespace "secret" .Release.Namespace }}
{{- range $role := include "pumice.components" . | fromYaml | values | uniq | sortAlpha }}
{{- $account := printf "%s-%s" (include "pumice.name" $) $role }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pumice.metadata" (list $ $role) | nindent 2 }}
{{- $roles := list $role }}
{{- if and (eq $role "worker") (eq $.Values.hypernodes.mode "builtIn") }}{{ $roles = append $roles "hypernodes" }}{{ end }}
{{- range $place, $namespace := $namespaces }}
{{- $rules := list }}
{{- range $roles }}
{{- $rules = concat $rules (dig . $place list $rights) }}
{{- if not $namespace }}{{ $rules = concat $rules (dig . list $.Values.rbac.extraRules) }}{{ end }}
{{- end }}
{{- if $rules }}
{{- include "pumice.grant" (dict "root" $ "account" $account "name" $account "rules" $rules "namespace" $namespace) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Discovery may read only the Secrets that its config names. */}}
{{- $discoverer := include "pumice.runs" (list . "hypernodes") }}
{{- if and (eq .Values.hypernodes.mode "builtIn") (eq (include "pumice.runs" (list . "worker")) "worker") }}{{ $discoverer = "worker" }}{{ end }}
{{- if $discoverer }}
{{- $account := printf "%s-%s" (include "pumice.name" .) $discoverer }}
{{- range $index, $source := dig "networkTopologyDiscovery" list $config }}
{{- $secret := dig "credentials" "secretRef" dict $source }}
{{- if and $source.enabled $secret.name $secret.namespace }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get") "resourceNames" (list $secret.name) }}
{{- include "pumice.grant" (dict
  "root" $ "account" $account "name" (printf "%s-source-%d" $account $index) "rules" (list $rule)
  "namespace" $secret.namespace) }}
{{- end }}
{{- end }}
{{- end }}
