{{- if .Values.podMonitor.enabled }}
{{- $name := include "millrace.name" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge (include "millrace.release" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "millrace.release" . | nindent 6 }}
  podMetricsEndpoints:
    - port: api
      {{- with .Values.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ $name }}.{{ $.Release.Namespace }}.svc
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
      {{- end }}
{{- end }}
