{{- $name := include "fivegate.name" . }}
{{- range $role, $own := .Values.roles }}
{{- $settings := include "fivegate.settings" (list $ $own) | fromYaml }}
{{- $claimed := and (eq $role "effect") $.Values.keys.persistent }}
{{- $scaled := gt (int $settings.maxReplicas) (int $settings.replicas) }}
{{- $pod := dict "root" $ "role" $role "settings" $settings "claimed" $claimed }}
{{- if $settings.replicas }}
{{- if and $scaled (eq $role "api") }}
{{- fail "the api role has no lag to scale on: set roles.api.maxReplicas=0" }}
{{- end }}
{{- if and (has $role (list "reconcile" "console")) (not $.Values.database.secret) }}
{{- fail (printf "set database.secret, or roles.%s.replicas=0: a pod's own SQLite file would not last" $role) }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "fivegate.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- if not $scaled }}
  replicas: {{ int $settings.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fivegate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata: {{- include "fivegate.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "fivegate.pod" $pod | nindent 6 }}
      # A worker has 20 s to commit its batch and hear its calls out.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fivegate.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      containers:
        - name: {{ $role }}
          args: [run, {{ $role }}, --no-setup]
          {{- include "fivegate.container" $pod | nindent 10 }}
          ports:
            - {name: metrics, containerPort: {{ $.Values.metrics.port }}}
            {{- if has $role (list "console" "api") }}
            - {name: {{ $role }}, containerPort: {{ (get $.Values $role).port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
  {{- if $claimed }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $.Values.keys.size | quote }}}
        {{- with $.Values.keys.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "fivegate.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # Or an outage of Kafka would also stop nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fivegate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- if $scaled }}
{{- $group := ternary "journal" $role (eq $role "console") }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "fivegate.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $name }}-{{ $role }}}
  minReplicaCount: {{ int $settings.replicas }}
  maxReplicaCount: {{ int $settings.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "maxReplicas needs autoscaling.prometheus" $.Values.autoscaling.prometheus | quote }}
        query: max(fivegate_lag_records{namespace="{{ $.Release.Namespace }}", service="{{ $name }}", gate="{{ $group }}"})
        threshold: {{ int $.Values.autoscaling.lagPerReplica | quote }}
        # Or a gap in the metrics would count as no lag, and scale down.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
{{- end }}
