{{- if include "pumice.runs" (list . "admission") }}
{{- $own := .Values.admission }}
{{- $url := printf "https://%s-admission.%s.svc:%d" (include "pumice.name" .) .Release.Namespace (int $own.port) }}
{{- $env := dict "PUMICE_WEBHOOK_URL" $url "PUMICE_SECRET_NAMESPACE" .Release.Namespace }}
{{- $_ := set $env "PUMICE_TRUSTED_ACCOUNTS" (include "pumice.trustedAccounts" .) }}
{{- include "pumice.workload" (dict
  "root" . "component" "admission" "args" (list "admission") "replicas" $own.replicas "resources" $own.resources
  "port" $own.port "scheme" "HTTPS" "readiness" "/readyz/registered" "drains" true
  "env" (toYaml $env) "configs" (list "scheduler")) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.metadata" (list . "admission") | nindent 2 }}
spec:
  selector:
    {{- include "pumice.selector" . | nindent 4 }}
    app.kubernetes.io/component: admission
  ports:
    - {name: https, port: {{ $own.port }}, targetPort: http}
{{- end }}
