{{- if and .Values.state.persistent (not .Values.state.existingClaim) (not .Values.database.secretName) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.state.size }}}}
  {{- with .Values.state.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- else if and (not .Values.state.persistent) .Values.state.existingClaim }}
{{- fail "state.existingClaim needs state.persistent" }}
{{- end }}
