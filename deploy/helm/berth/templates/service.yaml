{{- if not .Values.agent.server }}
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # A server that cannot schedule can still say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selector" . | nindent 4 }}
    {{- if .Values.database.secretName }}
    # Each new leader moves this label to its own pod.
    berth.dev/leader: "true"
    {{- end }}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
    - {name: grpc, port: {{ .Values.service.grpcPort }}, targetPort: grpc}
{{- end }}
