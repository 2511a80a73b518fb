{{- if .Values.metrics.podMonitor }}
{{- if or .Values.agent.server (not .Values.metrics.enabled) }}
{{- fail "metrics.podMonitor needs a server with metrics.enabled" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
