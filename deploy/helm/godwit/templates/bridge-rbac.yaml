{{- define "godwit.grantToBridge" -}}
{{- $ := first . -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ last . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-bridge, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}

{{- if .Values.bridge.enabled }}
{{- $name := print .Release.Name "-bridge" }}
{{- $clusterWide := print .Release.Namespace ":" $name }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "godwit.metadata" (list . "bridge") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterWide | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, list, watch]
  # A changed annotation makes the kubelet refresh an MPI launcher's list of hosts at once.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  # Pods report their progress in their output.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, mpijobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs/status, tfjobs/status, mpijobs/status]
    verbs: [patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterWide | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
{{ include "godwit.grantToBridge" (list . "ClusterRole" $clusterWide) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "godwit.metadata" (list . "bridge") | nindent 2 }}
rules:
  # Kubernetes cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [godwit-kube]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "godwit.metadata" (list . "bridge") | nindent 2 }}
{{ include "godwit.grantToBridge" (list . "Role" $name) }}
{{- if .Values.jobs.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Values.jobs.namespace | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Values.jobs.namespace | quote }}
  labels: {{- include "godwit.labels" . | nindent 4 }}
{{ include "godwit.grantToBridge" (list . "Role" $name) }}
{{- end }}
{{- end }}
