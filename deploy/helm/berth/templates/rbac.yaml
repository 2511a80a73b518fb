{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- $scope := $kubernetes.namespaces | default (list "") }}
{{- if kindIs "string" $scope }}{{ $scope = nospace $scope | splitList "," }}{{ end }}
{{- $jobs := append .Values.formerJobNamespaces ($kubernetes.namespace | default .Release.Namespace) }}
{{- $jobs = concat $jobs .Values.agent.jobNamespaces }}
{{- $secrets := .Values.agent.secrets }}
{{- range .Values.config.queues }}
{{- with .jobNamespace }}{{ $jobs = append $jobs . }}{{ end }}
{{- range list .secrets .pullSecrets | compact }}
{{- if kindIs "string" . }}{{ $secrets = nospace . | splitList "," | concat $secrets }}{{ else }}{{ $secrets = concat $secrets . }}{{ end }}
{{- end }}
{{- end }}
{{- range .Values.config.templates }}
{{- range (.spec | default dict).imagePullSecrets }}{{ $secrets = append $secrets .name }}{{ end }}
{{- end }}
{{- $bridges := .Values.config.bridges | default dict }}
{{- $actions := list }}
{{- if hasKey $bridges "matrice" }}
{{- $matrice := $bridges.matrice | default dict }}
{{- $home := "matrice-jobs" }}
{{- range .Values.env }}{{ if eq .name "JOB_NAMESPACE" }}{{ $home = .value | default $home }}{{ end }}{{ end }}
{{- $actions = $matrice.namespaces | default list }}
{{- if kindIs "string" $actions }}{{ $actions = nospace $actions | splitList "," | compact }}{{ end }}
{{- $actions = append $actions ($matrice.namespace | default $home) }}
{{- end }}
{{- /* No role can be bound in a namespace that is yet to be made. */}}
{{- if $kubernetes.createNamespaces }}
{{- $jobs = list "" }}
{{- $actions = $actions | empty | ternary list $jobs }}
{{- else if contains "*" (join "," $actions) }}
{{- fail "a pattern in bridges.matrice.namespaces needs rights in the whole cluster: list the names, or set config.kubernetes.createNamespaces" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}

{{ include "berth.grant" (list . "read" (list "")) }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  # Finds what submitted jobs left in namespaces that are no longer configured.
  - {apiGroups: [""], resources: [services], verbs: [list]}

{{- if .Values.config.access }}
{{ include "berth.grant" (list . "reviews" (list "")) }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- end }}

{{- if not .Values.observe }}
{{- if not .Values.agent.server }}
{{ include "berth.grant" (list . "schedule" $scope) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}

{{ include "berth.grant" (list . "volumes" (list "")) }}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}
{{- end }}

{{ include "berth.grant" (list . "jobs" (concat $jobs $actions)) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  # The keys and tokens that the replicas of one attempt share.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}

{{- with $secrets }}
{{ include "berth.grant" (list $ "secrets" $jobs) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ uniq . | toJson }}, verbs: [get]}
  {{- range $kubernetes.pullSecrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote .name }}], verbs: [patch]}
  {{- end }}
  {{- if $kubernetes.pullSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
{{- end }}

{{- range $kubernetes.pullSecrets }}
{{- if .copyOf }}
{{ include "berth.grant" (list $ (print "source." .name) (list (dir .copyOf))) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ base .copyOf | quote }}], verbs: [get]}
{{- end }}
{{- end }}

{{- if hasKey $bridges "clearml" }}
{{ include "berth.grant" (list . "clearml" $jobs) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [berth-clearml], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}

{{- with $actions }}
{{ include "berth.grant" (list $ "matrice" .) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [berth-matrice, matrice-registry], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}

{{- if $kubernetes.createNamespaces }}
{{ include "berth.grant" (list . "namespaces" (list "")) }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
{{- end }}

{{- $workers := list }}
{{- $placeholders := list }}
{{- range .Values.config.pools }}
{{- $usual := $kubernetes.namespace | default $.Release.Namespace }}
{{- if hasKey . "workers" }}{{ $workers = append $workers (dig "namespace" $usual (.workers | default dict)) }}{{ end }}
{{- if hasKey . "placeholders" }}{{ $placeholders = append $placeholders (dig "namespace" $usual (.placeholders | default dict)) }}{{ end }}
{{- end }}
{{- with concat $workers $placeholders }}
{{ include "berth.grant" (list $ "pools" .) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get]}
{{- end }}
{{- with $workers }}
{{ include "berth.grant" (list $ "workers" .) }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}

{{- if hasKey (.Values.config.bridges | default dict) "monarch" }}
{{- $meshes := dig "namespaces" list (.Values.config.bridges.monarch | default dict) | default $scope }}
{{- if kindIs "string" $meshes }}{{ $meshes = nospace $meshes | splitList "," }}{{ end }}
{{ include "berth.grant" (list . "monarch-read" (list "")) }}
rules:
  - {apiGroups: [monarch.pytorch.org], resources: [monarchmeshes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}

{{ include "berth.grant" (list . "monarch" $meshes) }}
rules:
  - {apiGroups: [monarch.pytorch.org], resources: [monarchmeshes], verbs: [delete]}
  - {apiGroups: [monarch.pytorch.org], resources: [monarchmeshes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, services], verbs: [create, get, patch, delete]}

{{- /* For the operator to bind, in each namespace, to those who use Monarch there. */}}
{{ include "berth.grant" (list . "monarch-client" list) }}
rules:
  - {apiGroups: [monarch.pytorch.org], resources: [monarchmeshes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}

{{- if .Values.database.secretName }}
{{ include "berth.grant" (list . "leader" (list .Release.Namespace)) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}

{{ include "berth.grant" (list . "lease" (list "kube-system")) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.lease }}]
    verbs: [get, create, update, patch]
{{- end }}
