{{- /* Empty, for admission to fill. So it needs no right to create any, and an uninstall removes them. */}}
{{- if include "pumice.runs" (list . "admission") }}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: pumice-admission
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: pumice-admission-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
{{- end }}
