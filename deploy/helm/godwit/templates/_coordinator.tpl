{{/* As JSON: the names in the HTTP API's generated certificate. */}}
{{- define "godwit.httpHosts" -}}
{{- $service := printf "%s-api.%s.svc" .Release.Name .Release.Namespace }}
{{- list "localhost" "127.0.0.1" $service (print $service "." .Values.clusterDomain) | concat .Values.http.hosts | toJson }}
{{- end }}

{{- define "godwit.coordinatorFile" -}}
{{- $own := merge (include "godwit.connection" (list . "coordinator" "inside") | fromJson) (include "godwit.store" . | fromJson) }}
{{- $members := keys .Values.regions | sortAlpha }}
{{- if not $members }}
  {{- range int .Values.coordinator.replicas | until }}
    {{- $members = append $members (printf "%s-coordinator-%d" $.Release.Name .) }}
  {{- end }}
{{- end }}
{{- $_ := merge $own (dict
    "name" ""
    "members" $members
    "region" .Values.region
    "data_dir" "/var/lib/godwit/coordinator"
    "metrics_listen" "0.0.0.0:9470"
    "http_listen" (ternary "0.0.0.0:7700" "" .Values.http.enabled)) }}
{{- if and .Values.http.enabled .Values.http.tls }}
  {{- $_ := merge $own (dict "http_cert" "/etc/godwit-tls/tls.crt" "http_key" "/etc/godwit-tls/tls.key") }}
{{- else if .Values.http.enabled }}
  {{- $_ := set $own "http_allow_plain" true }}
{{- end }}
{{- if .Values.regions }}
  {{- $_ := set $own "network" "wan" }}
{{- end }}
{{- range $key, $value := .Values.coordinator.settings }}
  {{- if hasKey $own $key }}
    {{- fail (printf "coordinator.settings.%s: the chart sets it from other values; see values.yaml" $key) }}
  {{- end }}
  {{- $_ := set $own $key $value }}
{{- end }}
{{- include "godwit.toml" $own }}
{{- end }}
