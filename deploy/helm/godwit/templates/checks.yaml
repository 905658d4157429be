{{- /* Faults that span several values. values.schema.json has the rest. */ -}}
{{- $values := .Values }}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" .Release.Name) }}
  {{- fail "the release's name starts those of Services and pods: use up to 40 letters, digits and dashes, with a letter first" }}
{{- end }}
{{- if and $values.jobs.enabled (eq $values.jobs.namespace .Release.Namespace) }}
  {{- fail "jobs.namespace: choose one other than the release's, where a pod could mount every password" }}
{{- end }}
{{- if and $values.jobs.storeClaim (not (include "godwit.storeMount" .)) }}
  {{- fail "jobs.storeClaim: the store is a bucket, so leave it out" }}
{{- end }}
{{- if $values.regions }}
  {{- $names := keys $values.regions | sortAlpha }}
  {{- if not (has (len $names) (list 3 5)) }}
    {{- fail "regions: list 3 or 5, since each has one coordinator" }}
  {{- end }}
  {{- if not (has $values.region $names) }}
    {{- fail (printf "region: set it to this release's, one of %s" (join ", " $names)) }}
  {{- end }}
  {{- if or $values.store.url $values.nats.external.urls }}
    {{- fail "store.url and nats.external.urls: leave them out, since each of `regions` has its own store and server" }}
  {{- end }}
  {{- $kept := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-credentials") }}
  {{- if not (or $kept (and $values.credentials.seed $values.credentials.caCert)) }}
    {{- fail "credentials: give every region's release the same seed, caCert and caKey" }}
  {{- end }}
{{- end }}
