{{- $coordinator := .Values.coordinator }}
{{- $self := list . "coordinator" }}
{{- $replicas := include "godwit.replicas" $self | int }}
{{- $file := include "godwit.coordinatorFile" . }}
{{- $hasTls := and .Values.http.enabled .Values.http.tls }}
{{- $certificate := include "godwit.issuedFor" (list . (include "godwit.httpHosts" . | fromJsonArray)) }}
{{- $files := print $file $certificate (include "godwit.storeCredentials" .) -}}
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
data:
  coordinator.toml: {{ b64enc $file }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
  annotations: {{ toJson $coordinator.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "godwit.selector" $self | nindent 4 }}
  ports:
    - {name: metrics, port: 9470}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ .Release.Name }}-coordinator
  # A new cluster forms, and its members become ready, only once all of them have started.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "godwit.selector" $self | nindent 6 }}
  template:
    metadata: {{- include "godwit.podMetadata" (append $self $files) | nindent 6 }}
    spec:
      {{- include "godwit.podSpec" $self | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-coordinator
      containers:
        - name: coordinator
          image: {{ include "godwit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [godwit, coordinator]
          env:
            - {name: GODWIT_COORDINATOR_CONFIG, value: /etc/godwit/coordinator.toml}
            - name: GODWIT_NAME
              {{- if .Values.regions }}
              value: {{ .Values.region | quote }}
              {{- else }}
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
              {{- end }}
            {{- range $coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom:
            {{- with .Values.store.existingSecret }}
            - secretRef: {name: {{ . | quote }}}
            {{- end }}
            {{- if .Values.store.credentials }}
            - secretRef: {name: {{ .Release.Name }}-store}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9470}
            {{- if .Values.http.enabled }}
            - {name: api, containerPort: 7700}
            {{- end }}
          {{- include "godwit.probes" . | nindent 10 }}
          resources: {{ toJson $coordinator.resources }}
          {{- include "godwit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/godwit, readOnly: true}
            - {name: data, mountPath: /var/lib/godwit}
            - {name: scratch, mountPath: /tmp}
            {{- if $hasTls }}
            - {name: tls, mountPath: /etc/godwit-tls, readOnly: true}
            {{- end }}
            {{- with include "godwit.storeMount" . }}
            - {name: store, mountPath: {{ . }}}
            {{- end }}
      volumes:
        - name: settings
          secret: {secretName: {{ .Release.Name }}-coordinator, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
        {{- if $hasTls }}
        - name: tls
          secret:
            secretName: {{ .Values.http.existingSecret | default (print .Release.Name "-api-tls") | quote }}
            defaultMode: 0440
        {{- end }}
        {{- if include "godwit.storeMount" . }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.volume.existingClaim | default (print .Release.Name "-store") | quote }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "godwit.claimSpec" $coordinator.volume | nindent 8 }}
{{- if gt $replicas 1 }}
---
{{ include "godwit.disruptionBudget" $self }}
{{- end }}
