{{/* Passwords and certificates. */}}

{{/* As JSON: seed, caCert and caKey. They are random, so the first call's result is remembered. */}}
{{- define "godwit.credentials" -}}
{{- if not .Values._credentials }}
  {{- if ne (empty .Values.credentials.caCert) (empty .Values.credentials.caKey) }}
    {{- fail "credentials.caCert and credentials.caKey: give both or neither" }}
  {{- end }}
  {{- $all := dict }}
  {{- $kept := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-credentials") }}
  {{- range $key, $given := .Values.credentials }}
    {{- $_ := set $all $key ($given | default (dig "data" $key "" $kept | b64dec)) }}
  {{- end }}
  {{- if not $all.seed }}
    {{- $_ := set $all "seed" (randAlphaNum 43) }}
  {{- end }}
  {{- if not $all.caCert }}
    {{- $ca := genCA "Godwit authority" 3650 }}
    {{- $_ := merge $all (dict "caCert" $ca.Cert "caKey" $ca.Key) }}
  {{- end }}
  {{- $_ := set .Values "_credentials" $all }}
{{- end }}
{{- toJson .Values._credentials }}
{{- end }}

{{/* Takes the root and a login. Releases with one seed agree on it without hearing of each other. */}}
{{- define "godwit.password" -}}
{{- $ := first . }}
{{- $seed := (include "godwit.credentials" $ | fromJson).seed }}
{{- $rotation := index $.Values.access.rotations (last .) | default 0 | int }}
{{- printf "%s/%d/%s" (last .) $rotation $seed | sha256sum | trunc 32 }}
{{- end }}

{{/* As JSON: every login on the bus, other regions' bridges among them. */}}
{{- define "godwit.logins" -}}
{{- $logins := list "coordinator" }}
{{- range $kind := list "admin" "tenant" "node" }}
  {{- range index $.Values.access (print $kind "s") }}
    {{- $logins = append $logins (print $kind "." .) }}
  {{- end }}
{{- end }}
{{- range keys .Values.regions | default (list .Values.bridge.cluster) | sortAlpha }}
  {{- if has (print "admin." .) $logins }}
    {{- fail (printf "access.admins: %s is the bridge's own name; choose another" .) }}
  {{- end }}
  {{- $logins = concat $logins (list (print "admin." .) (print "bridge." .) (print "bridge." . "-pods")) }}
{{- end }}
{{- toJson $logins }}
{{- end }}

{{/* Takes the root, a Secret's name within the release, and hosts. Gives that Secret, whose
certificate stays as it is until the hosts or the authority change. */}}
{{- define "godwit.certificate" -}}
{{- $ := first . }}
{{- $credentials := include "godwit.credentials" $ | fromJson }}
{{- $issuedFor := include "godwit.issuedFor" (list $ (last .)) }}
{{- $kept := lookup "v1" "Secret" $.Release.Namespace (print $.Release.Name "-" (index . 1)) }}
{{- $data := $kept.data }}
{{- if ne $issuedFor (dig "metadata" "annotations" "godwit.io/issued-for" "" $kept) }}
  {{- $addresses := list }}
  {{- $names := list }}
  {{- range last . | uniq }}
    {{- if regexMatch "^[0-9.]+$" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $names = append $names . }}
    {{- end }}
  {{- end }}
  {{- $ca := buildCustomCert (b64enc $credentials.caCert) (b64enc $credentials.caKey) }}
  {{- $new := genSignedCert (index . 1) $addresses $names 3650 $ca }}
  {{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "godwit.metadata" (initial .) | nindent 2 }}
  annotations:
    godwit.io/issued-for: {{ $issuedFor | quote }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{/* Takes the root and hosts. */}}
{{- define "godwit.issuedFor" -}}
{{ print (include "godwit.credentials" (first .) | fromJson).caCert (last .) | sha256sum }}
{{- end }}

{{/* The record from which `godwit access` writes the servers' users and their permissions. */}}
{{- define "godwit.accessFile" -}}
version = 1
servers = []
agent = {}

[passwords]
{{- range include "godwit.logins" . | fromJsonArray }}
{{ quote . }} = {{ include "godwit.password" (list $ .) | quote }}
{{- end }}
{{ end }}

{{/* Takes a kind and a name. A Secret's name allows fewer characters, and no two may come out alike. */}}
{{- define "godwit.loginSecret" -}}
{{- $name := last . }}
{{- if not (regexMatch "^[a-z0-9-]*[a-z0-9]$" $name) }}
  {{- $name = printf "%s-%s" (lower $name | replace "_" "-") (sha256sum $name | trunc 6) }}
{{- end }}
{{- print (first .) "-" $name }}
{{- end }}
