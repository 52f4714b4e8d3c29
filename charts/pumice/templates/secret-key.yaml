{{- if and (include "pumice.runs" (list . "web")) (not .Values.secretKey.secret) }}
{{- $key := .Values.secretKey.key }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (printf "%s-secret-key" (include "pumice.name" .)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "pumice.metadata" (list . "secret-key") | nindent 2 }}
  annotations:
    # It belongs with the database, which outlives the release too.
    helm.sh/resource-policy: keep
# Rendered without the cluster, the key is a new one each time, and must not replace this.
immutable: true
data:
  {{ quote $key }}: {{ dig "data" $key (randAlphaNum 64 | b64enc) $stored | quote }}
{{- end }}
