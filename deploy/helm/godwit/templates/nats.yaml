{{- if not .Values.nats.external.urls }}
{{- $nats := .Values.nats }}
{{- $self := list . "nats" }}
{{- $replicas := include "godwit.replicas" $self | int }}
{{- $public := include "godwit.natsAddress" . | splitList ":" }}
{{- $service := printf "%s-nats.%s.svc" .Release.Name .Release.Namespace }}
{{- $hosts := list (first $public) "localhost" "127.0.0.1" $service (print $service "." .Values.clusterDomain) }}
{{- $hosts = include "godwit.natsPods" . | splitList "," | concat $hosts }}
{{- $conf := include "godwit.natsConf" . }}
{{- $files := print $conf (include "godwit.accessFile" .) (include "godwit.issuedFor" (list . $hosts)) }}
{{ include "godwit.certificate" (list . "nats-tls" $hosts) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
data:
  nats.conf: {{ b64enc $conf }}
---
apiVersion: v1
kind: Service
metadata: {{- include "godwit.metadata" (list . "nats-pods") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "godwit.selector" $self | nindent 4 }}
  ports:
    - {name: client, port: 4222}
    - {name: route, port: 6222}
---
apiVersion: v1
kind: Service
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
  annotations: {{ toJson $nats.service.annotations }}
spec:
  type: {{ $nats.service.type }}
  selector: {{- include "godwit.selector" $self | nindent 4 }}
  ports:
    - {name: client, port: {{ last $public }}, targetPort: client}
    {{- if .Values.regions }}
    - {name: route, port: {{ last $public | atoi | add 2000 }}, targetPort: route}
  publishNotReadyAddresses: true
    {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ .Release.Name }}-nats-pods
  podManagementPolicy: Parallel
  # Time for clients and streams to settle before the next server restarts.
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "godwit.selector" $self | nindent 6 }}
  template:
    metadata: {{- include "godwit.podMetadata" (append $self $files) | nindent 6 }}
    spec:
      {{- include "godwit.podSpec" $self | nindent 6 }}
      automountServiceAccountToken: false
      initContainers:
        # Godwit writes each login's permissions itself, so they always suit its version.
        - name: users
          image: {{ include "godwit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -ec]
          args:
            - |
              umask 077
              cat /etc/godwit/access.toml >/run/godwit/access.toml
              godwit access add admin "$0" --dir /run/godwit >/dev/null
              cat /etc/godwit/nats.conf >/run/godwit/nats/nats.conf
            - {{ first .Values.access.admins | quote }}
          resources: {{ toJson $nats.resources }}
          {{- include "godwit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: sources, mountPath: /etc/godwit, readOnly: true}
            - {name: settings, mountPath: /run/godwit}
      containers:
        - name: nats
          image: {{ print $nats.image.repository ":" $nats.image.tag | quote }}
          imagePullPolicy: {{ $nats.image.pullPolicy }}
          args: [--config, /run/godwit/nats/nats.conf]
          env:
            - name: SERVER_NAME
              {{- if .Values.regions }}
              value: godwit-{{ .Values.region }}
              {{- else }}
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
              {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # None waits for JetStream's quorum, since scheduling does not.
          startupProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{ toJson $nats.resources }}
          {{- include "godwit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /run/godwit, readOnly: true}
            - {name: tls, mountPath: /etc/godwit-tls, readOnly: true}
            - {name: data, mountPath: /var/lib/nats}
      volumes:
        - name: sources
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: {{ .Release.Name }}-access}
              - secret: {name: {{ .Release.Name }}-nats}
        - name: tls
          secret: {secretName: {{ .Release.Name }}-nats-tls, defaultMode: 0440}
        - name: settings
          emptyDir: {medium: Memory}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "godwit.claimSpec" $nats.volume | nindent 8 }}
{{- if gt $replicas 1 }}
---
{{ include "godwit.disruptionBudget" $self }}
{{- end }}
{{- end }}
