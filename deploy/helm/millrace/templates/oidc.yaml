{{- if .Values.oidc }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "millrace.name" . }}-oidc
  labels: {{- include "millrace.release" . | nindent 4 }}
data:
  oidc.yaml: {{ toYaml .Values.oidc | quote }}
{{- end }}
