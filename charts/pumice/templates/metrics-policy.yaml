{{- /* Metrics name every tenant's queues. Kubernetes always lets a node's own probes through. */}}
{{- if .Values.monitoring.namespaces }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pumice.metadata" (list . "metrics") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pumice.selector" . | nindent 6 }}
      pumice.dev/metrics: "true"
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ append .Values.monitoring.namespaces .Release.Namespace | uniq | toJson }}
{{- end }}
