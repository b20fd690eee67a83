{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fivegate.name" $ }}
  labels: {{- include "fivegate.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "fivegate.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- /* A rule with no peers would admit everyone. */}}
  ingress:
    {{- with .metricsFrom }}
    - ports: [{port: metrics}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .consoleFrom }}
    - ports: [{port: console}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .apiFrom }}
    - ports: [{port: api}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
