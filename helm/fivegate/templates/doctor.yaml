{{- $pod := dict "root" . "role" "operator" "settings" (include "fivegate.settings" (list . .Values.operator) | fromYaml) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "fivegate.name" . }}-doctor
  {{- $hook := dict "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation") }}
  {{- include "fivegate.podMetadata" $pod | fromYaml | merge $hook | toYaml | nindent 2 }}
spec:
  {{- include "fivegate.pod" $pod | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: doctor
      args: [doctor]
      {{- include "fivegate.container" $pod | nindent 6 }}
