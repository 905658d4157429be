apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" (list . "credentials") | nindent 2 }}
  annotations:
    # As the volumes do, it outlives an uninstall, so that the files people hold work afterwards.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $value := include "godwit.credentials" . | fromJson }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" (list . "access") | nindent 2 }}
data:
  access.toml: {{ include "godwit.accessFile" . | b64enc }}
{{- range $kind := list "admin" "tenant" "node" }}
{{- range $name := index $.Values.access (print $kind "s") }}
{{- $login := print $kind "." $name }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" (list $ (include "godwit.loginSecret" (list $kind $name))) | nindent 2 }}
  annotations:
    godwit.io/login: {{ $login | quote }}
data:
  {{- if eq $kind "node" }}
  {{- $settings := include "godwit.connection" (list $ $login "outside") | fromJson }}
  {{- $own := dict "name" $name "data_dir" "/var/lib/godwit/agent" "region" $.Values.region }}
  {{- $bucket := omit (include "godwit.store" $ | fromJson) "store" }}
  agent.toml: {{ include "godwit.toml" (merge $settings $own $bucket) | b64enc }}
  {{- else }}
  client.toml: {{ include "godwit.loginFile" (list $ $login "outside") | b64enc }}
  in-cluster.toml: {{ include "godwit.loginFile" (list $ $login "inside") | b64enc }}
  {{- end }}
{{- end }}
{{- end }}
