{{- $http := .Values.http }}
{{- if $http.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "godwit.metadata" (list . "api") | nindent 2 }}
  annotations: {{ toJson $http.service.annotations }}
spec:
  type: {{ $http.service.type }}
  selector: {{- include "godwit.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - name: api
      port: 7700
      targetPort: api
      appProtocol: {{ ternary "https" "http" $http.tls }}
{{- if and $http.tls (not $http.existingSecret) }}
---
{{ include "godwit.certificate" (list . "api-tls" (include "godwit.httpHosts" . | fromJsonArray)) }}
{{- end }}
{{- end }}
