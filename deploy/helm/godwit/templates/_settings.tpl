{{/* How each process finds the bus and the store. */}}

{{/* A JSON string, number, boolean or list is TOML too. Empty strings are left out. */}}
{{- define "godwit.toml" -}}
{{- range $key, $value := . }}
{{- if ne (toString $value) "" }}{{ $key }} = {{ toJson $value }}
{{ end }}
{{- end }}
{{- end }}

{{/* Takes the root and a component. With regions, each release runs one of the whole group. */}}
{{- define "godwit.replicas" -}}
{{ empty (first .).Values.regions | ternary (index (first .).Values (last .)).replicas 1 }}
{{- end }}

{{- define "godwit.cluster" -}}
{{ empty .Values.regions | ternary .Values.bridge.cluster .Values.region }}
{{- end }}

{{/* With commas between. */}}
{{- define "godwit.natsPods" -}}
{{- range $index := include "godwit.replicas" (list . "nats") | int | until }}
  {{- if $index }},{{ end }}
  {{- printf "%s-nats-%d.%[1]s-nats-pods.%[3]s.svc.%[4]s" $.Release.Name $index $.Release.Namespace $.Values.clusterDomain }}
{{- end }}
{{- end }}

{{- define "godwit.natsAddress" -}}
{{ dig .Values.region "nats" .Values.nats.publicAddress .Values.regions }}
{{- end }}

{{/* Takes the root, a login, and "inside" or "outside" Kubernetes. Gives nats and ca as JSON. */}}
{{- define "godwit.connection" -}}
{{- $ := first . }}
{{- $urls := $.Values.nats.external.urls }}
{{- $ca := $.Values.nats.external.ca }}
{{- if not $urls }}
  {{- $ca = (include "godwit.credentials" $ | fromJson).caCert }}
  {{- $home := empty $.Values.regions | ternary "" (print $.Values.region "=") }}
  {{- if eq (last .) "inside" }}
    {{- range include "godwit.natsPods" $ | splitList "," }}
      {{- $urls = append $urls (printf "%stls://%s:4222" $home .) }}
    {{- end }}
  {{- else }}
    {{- $urls = list (printf "%stls://%s" $home (include "godwit.natsAddress" $)) }}
  {{- end }}
  {{- range $name, $region := omit $.Values.regions $.Values.region }}
    {{- $urls = append $urls (printf "%s=tls://%s" $name $region.nats) }}
  {{- end }}
{{- end }}
{{- $halves := join "," $urls | splitn "://" 2 }}
{{- $nats := printf "%s://%s:%s@%s" $halves._0 (index . 1) (include "godwit.password" (initial .)) $halves._1 }}
{{- dict "nats" $nats "ca" $ca | toJson }}
{{- end }}

{{- define "godwit.loginFile" -}}
{{ include "godwit.toml" (include "godwit.connection" . | fromJson) }}
{{- end }}

{{/* Where pods mount a store that is a folder. Empty for a bucket. */}}
{{- define "godwit.storeMount" -}}
{{ if not (or .Values.store.url .Values.regions) }}/mnt/godwit-store{{ end }}
{{- end }}

{{/* As JSON: store, and the settings that say how it is reached. */}}
{{- define "godwit.store" -}}
{{- $store := .Values.store }}
{{- $settings := dict
    "store" ($store.url | default (include "godwit.storeMount" .))
    "store_endpoint" $store.endpoint
    "store_region" $store.region
    "store_instance_credentials" $store.instanceCredentials }}
{{- range $setting, $key := dict "store" "store" "store_endpoint" "storeEndpoint" "store_region" "storeRegion" }}
  {{- $each := list }}
  {{- range $name, $region := $.Values.regions }}
    {{- with index $region $key | default (index $settings $setting) }}
      {{- $each = append $each (print $name "=" .) }}
    {{- end }}
  {{- end }}
  {{- if $each }}
    {{- $_ := set $settings $setting (join "," $each) }}
  {{- end }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* As JSON: the store's variables, in base64. */}}
{{- define "godwit.storeCredentials" -}}
{{- $data := dict }}
{{- with .Values.store.existingSecret }}
  {{- $data = (lookup "v1" "Secret" $.Release.Namespace .).data | default dict }}
{{- end }}
{{- range $name, $value := .Values.store.credentials }}
  {{- $_ := set $data $name (b64enc $value) }}
{{- end }}
{{- toJson $data }}
{{- end }}

{{/* Not empty if Godwit's own jobs can run as pods. */}}
{{- define "godwit.runsPods" -}}
{{- $reachStore := or .Values.jobs.storeClaim (not (include "godwit.storeMount" .)) }}
{{- if and .Values.bridge.enabled .Values.jobs.enabled $reachStore }}yes{{ end }}
{{- end }}
