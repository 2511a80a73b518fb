{{- define "berth.name" -}}
{{ contains "berth" .Release.Name | ternary .Release.Name (print .Release.Name "-berth") }}
{{- end }}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "berth.clusterName" -}}
{{ .Release.Namespace }}.{{ include "berth.name" . }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
labels:
  {{- include "berth.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "berth.metadata" -}}
name: {{ include "berth.name" . }}
namespace: {{ .Release.Namespace | quote }}
{{ include "berth.labels" . }}
{{- end }}

{{- define "berth.tlsSecret" -}}
{{ .Values.tls.secretName | default (print (include "berth.name" .) "-tls") }}
{{- end }}

{{/* Takes the root, a role's suffix and the namespaces to grant it in, of which "" means all. */}}
{{- define "berth.grant" -}}
{{- $root := index . 0 }}
{{- $name := print (include "berth.clusterName" $root) "." (index . 1) }}
{{- range index . 2 | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "berth.labels" $root | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "berth.labels" $root | nindent 2 }}
{{- end }}

{{- define "berth.checkAgent" -}}
{{- $agent := .Values.agent }}
{{- if not $agent.server }}
{{- if values $agent | compact }}{{ fail "the values under agent need agent.server" }}{{ end }}
{{- else if not $agent.tokenSecret }}
{{- fail "an agent needs agent.tokenSecret, a Secret whose key token is a join token" }}
{{- else if or .Values.observe .Values.tls.secretName .Values.tls.names }}
{{- fail "observe and tls are for a server: drop them or agent.server" }}
{{- else if not .Values.state.persistent }}
{{- fail "an agent keeps its credential in its state: it needs state.persistent" }}
{{- else if eq .Values.insecure (not (empty $agent.caFile)) }}
{{- fail "an agent needs either agent.caFile, which names one of configFiles, or insecure" }}
{{- else if and $agent.caFile (not (hasKey .Values.configFiles $agent.caFile)) }}
{{- fail "agent.caFile must name one of configFiles" }}
{{- end }}
{{- end }}

{{- define "berth.checkDatabase" -}}
{{- $database := .Values.database }}
{{- if not $database.secretName }}
{{- if or (ne (int $database.replicas) 2) (ne $database.takeover "7s") (ne $database.key "url") }}
{{- fail "the values under database need database.secretName" }}
{{- end }}
{{- else if or .Values.agent.server .Values.observe }}
{{- fail "an agent or an observer shares no database: drop database.secretName" }}
{{- else if or .Values.state.existingClaim .Values.state.storageClassName (not .Values.state.persistent) }}
{{- fail "servers with a database have no volume: drop the values under state" }}
{{- end }}
{{- end }}

{{/* Preferred and not required, so that a rolling update also finishes on few nodes. */}}
{{- define "berth.apart" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
    - weight: {{ $weight }}
      podAffinityTerm:
        topologyKey: {{ $key }}
        labelSelector:
          matchLabels:
            {{- include "berth.selector" $ | nindent 12 }}
    {{- end }}
{{- end }}
