{{- define "pumice.webEnv" -}}
{{ include "pumice.djangoEnv" . }}
PUMICE_PORT: {{ .Values.web.port }}
{{- if .Values.web.plainHttp }}
PUMICE_LOCAL: "1"
{{- end }}
PUMICE_PROXIES: {{ ternary 0 .Values.web.proxies (and .Values.web.plainHttp (not .Values.ingress.enabled)) }}
{{- end }}

{{- if include "pumice.runs" (list . "web") }}
{{- $web := .Values.web }}
{{- include "pumice.workload" (dict
  "root" . "component" "web" "args" (list "web") "replicas" $web.replicas "resources" $web.resources
  "port" $web.port "env" (include "pumice.webEnv" .) "migrate" true "drains" true) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.metadata" (list . "web") | nindent 2 }}
spec:
  selector:
    {{- include "pumice.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}
