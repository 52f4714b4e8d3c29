{{- if and .Values.ingress.enabled (include "pumice.runs" (list . "web")) }}
{{- $hosts := .Values.web.hosts }}
{{- if not $hosts }}{{ fail "ingress.enabled needs the dashboard's host names in web.hosts" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "pumice.metadata" (list . "web") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "pumice.name" $ }}-web, port: {name: http}}
    {{- end }}
{{- end }}
