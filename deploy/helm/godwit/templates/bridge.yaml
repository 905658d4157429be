{{- if .Values.bridge.enabled }}
{{- $bridge := .Values.bridge }}
{{- $self := list . "bridge" }}
{{- $cluster := include "godwit.cluster" . }}
{{- $login := include "godwit.loginFile" (list . (print "bridge." $cluster) "inside") }}
{{- $adminLogin := include "godwit.loginFile" (list . (print "admin." $cluster) "inside") }}
apiVersion: v1
kind: Secret
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
data:
  bridge.toml: {{ b64enc $login }}
  admin.toml: {{ b64enc $adminLogin }}
---
apiVersion: v1
kind: Service
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "godwit.selector" $self | nindent 4 }}
  ports:
    - {name: metrics, port: 9472}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "godwit.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $bridge.replicas }}
  selector:
    matchLabels: {{- include "godwit.selector" $self | nindent 6 }}
  template:
    metadata: {{- include "godwit.podMetadata" (append $self (print $login $adminLogin)) | nindent 6 }}
    spec:
      {{- include "godwit.podSpec" $self | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-bridge
      containers:
        - name: bridge
          image: {{ include "godwit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [godwit-kube]
          args:
            - --login=/etc/godwit/bridge.toml
            - --admin-login=/etc/godwit/admin.toml
            - --cluster={{ $cluster }}
            - --namespace={{ .Release.Namespace }}
            - --scheduler-name={{ $bridge.schedulerName }}
            - --metrics-listen=0.0.0.0:9472
            {{- with .Values.region }}
            - --region={{ . }}
            # Nodes of different Kubernetes clusters may have the same name.
            - --node-prefix={{ . }}-
            {{- end }}
            {{- if include "godwit.runsPods" . }}
            - --jobs-namespace={{ .Values.jobs.namespace }}
            - {{ print "--pod-image=" (include "godwit.image" .) | quote }}
            - --pod-secret=godwit-pods
            {{- with .Values.jobs.storeClaim }}
            - --store-claim={{ . }}:{{ include "godwit.storeMount" $ }}
            {{- end }}
            {{- range $path, $claim := .Values.jobs.volumes }}
            - {{ printf "--volume=%s=%s" $path $claim | quote }}
            {{- end }}
            {{- end }}
            {{- range $bridge.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9472}
          {{- include "godwit.probes" . | nindent 10 }}
          resources: {{ toJson $bridge.resources }}
          {{- include "godwit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: logins, mountPath: /etc/godwit, readOnly: true}
      volumes:
        - name: logins
          secret: {secretName: {{ .Release.Name }}-bridge, defaultMode: 0440}
{{- if gt (int $bridge.replicas) 1 }}
---
{{ include "godwit.disruptionBudget" $self }}
{{- end }}
{{- end }}
