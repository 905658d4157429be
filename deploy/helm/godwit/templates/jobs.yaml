{{- if and .Values.bridge.enabled .Values.jobs.enabled }}
{{- $namespace := .Values.jobs.namespace }}
{{- if .Values.jobs.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
{{- end }}
---
# The members of a gang find each other by name, before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: godwit-jobs
  namespace: {{ $namespace | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {godwit.io/own: "true"}
---
{{- $data := include "godwit.storeCredentials" . | fromJson }}
{{- with .Values.store.existingSecret }}
  {{- if not (lookup "v1" "Secret" $.Release.Namespace .) }}
    {{- fail (printf "store.existingSecret: jobs' pods need a copy of %s, and Helm cannot read it in %s; create it first, or use store.credentials or jobs.enabled=false" . $.Release.Namespace) }}
  {{- end }}
{{- end }}
{{- $login := printf "bridge.%s-pods" (include "godwit.cluster" .) }}
{{- $bucket := omit (include "godwit.store" . | fromJson) "store" }}
{{- range $key, $value := merge (include "godwit.connection" (list . $login "inside") | fromJson) $bucket }}
  {{- if $value }}
    {{- $_ := set $data (print "GODWIT_" (upper $key)) (b64enc $value) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: godwit-pods
  namespace: {{ $namespace | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
