{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "lockstep.metadata" (list . "metrics" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "lockstep.releaseSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "lockstep.job" . | quote }}}
{{- end }}

{{- if .Values.alerts.enabled }}
{{- if not (or .Values.podMonitor.enabled .Values.alerts.job) }}
{{- fail "alerts.enabled needs podMonitor.enabled, or alerts.job if Prometheus finds the pods in another way" }}
{{- end }}
{{- $job := .Values.alerts.job | default (include "lockstep.job" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "lockstep.metadata" (list . "alerts" .Values.alerts.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace `job!=""` (printf "job=%q" $job) | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lockstep.metadata" (list . "dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  lockstep.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
