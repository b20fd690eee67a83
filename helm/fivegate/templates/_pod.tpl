{{/* Each of these takes a dict of `root`, `role` and that role's `settings`. */}}

{{- define "fivegate.podMetadata" -}}
labels:
  {{- include "fivegate.labels" .root | nindent 2 }}
  app.kubernetes.io/component: {{ .role }}
  {{- with .settings.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .settings.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* With `claimed`, the state folder comes from a claim. */}}
{{- define "fivegate.pod" -}}
automountServiceAccountToken: false
# A Service named fivegate-kafka would otherwise set variables that begin like fivegate's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if not .root.Values.clusterChoosesIds }}
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.settings $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- if not .claimed }}
  - {name: state, emptyDir: {}}
  {{- end }}
  {{- with .root.Values.projectVolume }}
  - name: project
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .settings.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "fivegate.container" -}}
{{- $values := .root.Values -}}
{{- $systems := ternary $values.systems dict (has .role (list "reconcile" "operator")) -}}
image: {{ printf "%s:%s" $values.image.repository (default .root.Chart.AppVersion $values.image.tag) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
command: [fivegate]
workingDir: /project
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .settings.resources | nindent 2 }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  # A pod of a StatefulSet keeps its name, so its successor ends its open transaction at once.
  - name: FIVEGATE_INSTANCE
    value: "$(POD_NAME).{{ .root.Release.Namespace }}"
  - name: FIVEGATE_STATE
    value: /var/lib/fivegate
  {{- if hasKey $values.roles .role }}
  - {name: FIVEGATE_METRICS_HOST, value: {{ $values.metrics.host | quote }}}
  - {name: FIVEGATE_METRICS_PORT, value: {{ $values.metrics.port | quote }}}
  - {name: FIVEGATE_LOG_FORMAT, value: {{ $values.logs.format }}}
  - {name: FIVEGATE_LOG_LEVEL, value: {{ $values.logs.level }}}
  {{- end }}
  - name: FIVEGATE_KAFKA
    value: {{ $values.kafka.servers | quote }}
  {{- range $name, $value := $values.kafka.client }}
  {{- if regexMatch `(password|passphrase|secret|key\.pem)$` $name }}
  {{- fail (printf "put %s in kafka.clientFromSecret: here, whoever can list pods could read it" $name) }}
  {{- end }}
  - name: {{ include "fivegate.clientVariable" $name }}
    {{- /* As JSON, a large number is not written with an exponent. */}}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "{role}" $.role | quote }}
  {{- end }}
  {{- range $name, $secret := $values.kafka.clientFromSecret }}
  - name: {{ include "fivegate.clientVariable" $name }}
    valueFrom:
      secretKeyRef:
        name: {{ replace "{role}" $.role $secret.name | quote }}
        key: {{ replace "{role}" $.role $secret.key | quote }}
  {{- end }}
  {{- /* These two gates look nothing up. */}}
  {{- if and $values.database.secret (not (has .role (list "structure" "effect"))) }}
  - name: FIVEGATE_DATABASE
    valueFrom:
      secretKeyRef:
        name: {{ replace "{role}" .role $values.database.secret | quote }}
        key: {{ replace "{role}" .role $values.database.key | quote }}
  {{- end }}
  {{- with concat .settings.env (default list $systems.env) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with concat .settings.envFrom (default list $systems.envFrom) }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: state, mountPath: /var/lib/fivegate}
  {{- if $values.projectVolume }}
  - {name: project, mountPath: /project, readOnly: true}
  {{- end }}
  {{- with .settings.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
