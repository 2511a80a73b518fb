{{- $scheme := .Values.insecure | ternary "HTTP" "HTTPS" }}
{{- $image := print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) }}
{{- $agent := .Values.agent }}
{{- $certified := not (or .Values.insecure $agent.server) }}
{{- $database := .Values.database }}
{{- $affinity := .Values.affinity }}
{{- if $database.secretName }}{{ $affinity = merge (deepCopy $affinity) (omit (include "berth.apart" . | fromYaml) (hasKey $affinity "podAntiAffinity" | ternary "podAntiAffinity" "")) }}{{ end }}
{{- $metered := and .Values.metrics.enabled (not $agent.server) }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if $metered }}{{ $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.metrics.port)) }}{{ end }}
{{- include "berth.checkAgent" . }}
{{- include "berth.checkDatabase" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  {{- if $database.secretName }}
  replicas: {{ $database.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}
  {{- else }}
  # A state folder has one server or agent at a time.
  replicas: 1
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "berth.labels" . | nindent 6 }}
      annotations: {{ toJson $annotations }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson $affinity }}
      containers:
        - name: berth
          image: {{ $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if $agent.server }}
          command: [berthd, agent]
          args:
            - --backend=kubernetes
            - --config=/etc/berth/config/config.yaml
            - --state=/var/lib/berth
            - {{ print "--server=" $agent.server | quote }}
            - --name={{ $agent.name | default .Release.Name }}
            - --lease={{ .Values.lease }}
            - {{ .Values.insecure | ternary "--insecure" (print "--ca-file=/etc/berth/config/" $agent.caFile) }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
          {{- else }}
          command: [berthd, server]
          args:
            - --backend=kubernetes
            - --config=/etc/berth/config/config.yaml
            - --listen=:8420
            - --grpc-listen=:8421
            {{- if .Values.insecure }}
            - --insecure
            {{- else }}
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            {{- end }}
            - {{ .Values.observe | ternary "--observe" (print "--lease=" .Values.lease) }}
            {{- if $database.secretName }}
            - --takeover={{ $database.takeover }}
            - --pod={{ .Release.Namespace }}/$(POD_NAME)
            {{- end }}
            {{- if $metered }}
            - --metrics-listen=:{{ .Values.metrics.port }}
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
          ports:
            - {name: api, containerPort: 8420}
            - {name: grpc, containerPort: 8421}
            {{- if $metered }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          # /healthz asks only that the server answers. A restart would not help one that stands by,
          # or that cannot reach the API server: those fail /readyz.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 10
            failureThreshold: 6
          # A standby that could take over counts as ready, or a rolling update would wait for ever.
          readinessProbe:
            httpGet: {path: "/readyz{{ if $database.secretName }}?standby=ok{{ end }}", port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          env:
            - {name: BERTH_HOME, value: /var/lib/berth}
            {{- if $agent.server }}
            - name: BERTH_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote $agent.tokenSecret }}, key: token, optional: true}}
            {{- else }}
            - {name: BERTH_IMAGE, value: {{ quote $image }}}
            {{- end }}
            {{- with $database.secretName }}
            - name: BERTH_DATABASE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $database.key }}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/berth}
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            {{- if $certified }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          {{- if and .Values.state.persistent (not $database.secretName) }}
          persistentVolumeClaim:
            claimName: {{ .Values.state.existingClaim | default (include "berth.name" .) }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: {{ include "berth.name" . }}}}
        {{- if $certified }}
        - {name: tls, secret: {secretName: {{ include "berth.tlsSecret" . }}}}
        {{- end }}
