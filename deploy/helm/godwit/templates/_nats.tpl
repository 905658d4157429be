{{/* Where the other NATS servers are, as JSON. One that finds itself there takes no notice. */}}
{{- define "godwit.routes" -}}
{{- $routes := list }}
{{- range omit .Values.regions .Values.region }}
  {{- $routes = append $routes (include "godwit.routeAddress" .nats) }}
{{- else }}
  {{- if gt (int .Values.nats.replicas) 1 }}
    {{- range include "godwit.natsPods" . | splitList "," }}
      {{- $routes = append $routes (print . ":6222") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $routes }}
{{- end }}

{{- define "godwit.routeAddress" -}}
{{ splitList ":" . | first }}:{{ splitList ":" . | last | atoi | add 2000 }}
{{- end }}

{{- define "godwit.natsTls" -}}
tls {
  cert_file: "/etc/godwit-tls/tls.crt"
  key_file: "/etc/godwit-tls/tls.key"
  ca_file: "/etc/godwit-tls/ca.crt"
  timeout: 10
}
{{- end }}

{{- define "godwit.natsConf" -}}
server_name: $SERVER_NAME
port: 4222
http_port: 8222
include "users.conf"
{{ include "godwit.natsTls" . }}
jetstream {
  store_dir: "/var/lib/nats"
  {{- if .Values.regions }}
  unique_tag: "region:"
  {{- end }}
}
{{- if .Values.regions }}
server_tags: ["region:{{ .Values.region }}"]
{{- end }}
# A vanished server's routes are dropped in seconds, before they back up and stall publishers.
ping_interval: "3s"
ping_max: 3
{{- with include "godwit.routes" . | fromJsonArray }}
{{- $password := include "godwit.password" (list $ "route") }}
cluster {
  name: "godwit"
  port: 6222
  no_advertise: true
  {{- if $.Values.regions }}
  # The others would otherwise tell each other this pod's own address, and try that without end.
  advertise: "{{ include "godwit.natsAddress" $ | include "godwit.routeAddress" }}"
  {{- end }}
  authorization {user: "route", password: "{{ $password }}", timeout: 10}
  {{- include "godwit.natsTls" $ | nindent 2 }}
  routes: [
    {{- range . }}
    "nats-route://route:{{ $password }}@{{ . }}"
    {{- end }}
  ]
}
{{- end }}
{{ end }}
