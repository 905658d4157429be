{{- with .Values.store.credentials }}
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" (list $ "store") | nindent 2 }}
data:
  {{- range $name, $value := . }}
  {{ $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- if and (include "godwit.storeMount" .) (not .Values.store.volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "godwit.metadata" (list . "store") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- include "godwit.claimSpec" .Values.store.volume | nindent 2 }}
{{- end }}
