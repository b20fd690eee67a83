{{- $name := printf "%s-console" (include "fivegate.name" .) }}
{{- $settings := include "fivegate.settings" (list . .Values.roles.console) | fromYaml }}
{{- if $settings.replicas }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "fivegate.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
spec:
  selector:
    {{- include "fivegate.selector" . | nindent 4 }}
    app.kubernetes.io/component: console
  ports:
    - {name: console, port: 80, targetPort: console}
{{- end }}
{{- with .Values.console.ingress }}
{{- if .enabled }}
{{- if not $settings.replicas }}
{{- fail "console.ingress needs roles.console.replicas" }}
{{- end }}
{{- $host := required "console.ingress needs a host" .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "fivegate.labels" $ | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Always, since the session's cookie travels only over TLS.
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: console}}
{{- end }}
{{- end }}
