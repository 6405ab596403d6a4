{{- $name := printf "%s-worker" (include "millrace.name" .) }}
{{- $labels := include "millrace.labels" (list . "worker") }}
{{- $worker := .Values.worker }}
{{- $args := list "dataplane"
  (printf "--advertise=$(POD_NAME).%s.%s.svc:7700" $name .Release.Namespace)
  (printf "--slots=%d" (int $worker.slots))
  (printf "--buffer-mib=%d" (int $worker.bufferMiB))
  (printf "--drain-timeout=%ds" (int $worker.drainSeconds)) }}
# Workers keep nothing on disk. They are a StatefulSet for the DNS names, which one certificate can cover.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template: {{- include "millrace.pod" (dict "root" . "component" "worker" "settings" $worker "args" $args "graceSeconds" (add $worker.drainSeconds 15)) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  # A worker that drains is not ready, and acknowledgements must still reach it.
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: api, port: 7700, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
