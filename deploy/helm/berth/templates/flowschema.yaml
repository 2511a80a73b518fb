{{- if .Values.flowSchema }}
{{- /* Each comes just after the built-in schema of the control plane's own for the same level. */}}
{{- range $level, $precedence := dict "leader-election" 250 "workload-high" 950 }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "berth.clusterName" $ }}.{{ $level }}
  {{- include "berth.labels" $ | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: {{ $level }}}
  matchingPrecedence: {{ $precedence }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "berth.name" $ }}
            namespace: {{ $.Release.Namespace | quote }}
      resourceRules:
        {{- if eq $level "leader-election" }}
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [kube-system]}
        {{- else }}
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
        {{- end }}
{{- end }}
{{- end }}
