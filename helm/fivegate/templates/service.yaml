apiVersion: v1
kind: Service
metadata:
  name: {{ include "fivegate.name" . }}
  labels: {{- include "fivegate.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A worker's metrics matter most when it is not ready.
  publishNotReadyAddresses: true
  selector: {{- include "fivegate.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
