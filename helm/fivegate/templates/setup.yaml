{{- $pod := dict "root" . "role" "setup" "settings" (include "fivegate.settings" (list . .Values.setup) | fromYaml) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "fivegate.name" . }}-setup
  labels: {{- include "fivegate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # It stays until the next upgrade, since its log says what was published.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 2
  template:
    metadata: {{- include "fivegate.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "fivegate.pod" $pod | nindent 6 }}
      restartPolicy: Never
      {{- if .Values.database.secret }}
      # First, since running workers take up a contract as soon as it is published.
      initContainers:
        - name: migrate
          args: [migrate]
          {{- include "fivegate.container" $pod | nindent 10 }}
      {{- end }}
      containers:
        - name: publish
          args: [publish]
          {{- include "fivegate.container" $pod | nindent 10 }}
