{{- range $role := list "console" "api" }}
{{- $name := printf "%s-%s" (include "fivegate.name" $) $role }}
{{- $settings := include "fivegate.settings" (list $ (get $.Values.roles $role)) | fromYaml }}
{{- if $settings.replicas }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "fivegate.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  selector:
    {{- include "fivegate.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  ports:
    - {name: {{ $role }}, port: 80, targetPort: {{ $role }}}
{{- end }}
{{- with (get $.Values $role).ingress }}
{{- if .enabled }}
{{- if not $settings.replicas }}
{{- fail (printf "%s.ingress needs roles.%s.replicas" $role $role) }}
{{- end }}
{{- $host := required (printf "%s.ingress needs a host" $role) .host }}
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
  # Always, since cookies and tokens must travel only over TLS.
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
              service: {name: {{ $name }}, port: {name: {{ $role }}}}
{{- end }}
{{- end }}
{{- end }}
